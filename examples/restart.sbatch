#!/bin/bash
# Trains on all nodes but one. When a node breaks, it restarts at once with the idle node in its
# place. It needs jq, and a folder that all nodes share: sbatch restart.sbatch train.py [ARGUMENT...]
#SBATCH --nodes=3 --ntasks-per-node=1 --gpus-per-node=8 --exclusive --mem=0

count=$((SLURM_JOB_NUM_NODES - 1))
good=$(scontrol show hostnames)
while (($(wc -w <<<"$good") >= count)); do
    nodes=$(head -n $count <<<"$good" | paste -s -d ,)
    report=tp-validate-$SLURM_JOB_ID-$((++attempt)).json
    srun --nodes=$count --ntasks=$count --nodelist="$nodes" --kill-on-bad-exit \
        --tp-validate --tp-validate-args=--report="$report" \
        torchrun --nnodes=$count --nproc-per-node="$SLURM_GPUS_ON_NODE" \
        --rdzv-backend=c10d --rdzv-endpoint="${nodes%%,*}:29500" "$@" && exit
    status=$?

    # The test after a failed program writes a second report, whose name ends in .after.
    broken=$(jq -r '.findings[] | select(.verdict == "hardware") | .nodes[]' "$report"*)
    [[ -n $broken ]] || break
    good=$(grep -vxF "$broken" <<<"$good")
done
exit "${status:-1}"
