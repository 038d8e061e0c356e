#!/bin/bash
# Trains on two good nodes out of three, and goes back to the queue if a node breaks later:
# sbatch spares.sbatch train.py [ARGUMENT...]
#SBATCH --nodes=3 --ntasks-per-node=1 --gpus-per-node=8 --cpus-per-gpu=8 --mem=0
#SBATCH --requeue --open-mode=append
#SBATCH --tp-validate --tp-validate-args="--spares=1 --on-fail=requeue"

first=$(scontrol show hostnames | head -n 1)
srun --kill-on-bad-exit \
    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$SLURM_GPUS_ON_NODE" \
    --rdzv-backend=c10d --rdzv-endpoint="$first:29500" "$@"
