#!/bin/bash
# Validates inside an image, and then runs a task for each GPU there:
# sbatch container.sbatch IMAGE COMMAND [ARGUMENT...]
#SBATCH --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 --exclusive --mem=0

srun --tp-validate apptainer exec --nv "$@"
