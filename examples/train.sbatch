#!/bin/bash
# Validates the GPUs and then trains with torchrun: sbatch train.sbatch train.py [ARGUMENT...]
#SBATCH --nodes=2 --ntasks-per-node=1 --gpus-per-node=8 --exclusive --mem=0

first=$(scontrol show hostnames | head -n 1)
srun --tp-validate --kill-on-bad-exit \
    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$SLURM_GPUS_ON_NODE" \
    --rdzv-backend=c10d --rdzv-endpoint="$first:29500" "$@"
