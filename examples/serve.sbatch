#!/bin/bash
# Validates the GPUs and then serves a model with vLLM: sbatch serve.sbatch MODEL [OPTION...]
#SBATCH --nodes=1 --ntasks=1 --gpus-per-node=8 --exclusive --mem=0

srun --tp-validate --tp-validate-args=--tp="$SLURM_GPUS_ON_NODE" \
    vllm serve "$@" --tensor-parallel-size="$SLURM_GPUS_ON_NODE"
