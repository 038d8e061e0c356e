#!/usr/bin/env bash
# The main job on a real GPU under real Slurm: two nodes whose ranks share this host's first card.
# On a host without Slurm, set SLURM_ROOT to a bundle from slurm/portable-slurm.sh; without the
# build tools, set TPV_BUILD to a folder from slurm/stage.sh. TPV_VERBOSE=1 shows the log lines.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/../slurm/common.bash"
# shellcheck source=tests/gpu/virtual-node/enter.bash
source "$(dirname "$0")/virtual-node/enter.bash"

begin_on_gpu() {
    begin "$@"
    site_says "history=$scratch/history"
    export NCCL_SOCKET_IFNAME=lo
}

show_lines() { grep -H 'tp-validate:' err "$cluster"/log/slurmd-*.log | sed "s|$cluster/log/||"; }

test_four_ranks_pass_through_pmix_nccl_and_the_custom_kernel() {
    begin_on_gpu
    user srun -N2 -n4 --tp-validate --tp-validate-args=--report=report.json echo ran
    show_lines
    expect_equal "$status $(xargs <out)" "0 ran ran ran ran"
    expect_logged 'verdict=(pass|warn) level=standard backend=cuda ranks=4' n1 n2
    expect_json '.bootstrap == "pmix" and .nccl != null and ([.checks[] |
        select(.name == "tp-allreduce" or .name == "custom-ar-eager") | .status] == ["pass", "pass"])' \
        report.json
    expect_json '[.checks[] | select(.name | test("^(embedding|moe-)")) | .cases] == [18, 12, 24, 1, 2]' \
        report.json
    jq -r '[.checks[] | "\(.name) \(.status) \(.cases)"] | join(", ")' report.json
}

test_a_drill_stops_the_program() {
    begin_on_gpu
    user srun -N2 -n4 --tp-validate \
        --tp-validate-args='--checks=tp-allreduce --inject=corrupt,rank=1' touch ran
    show_lines
    expect_status 3
    [[ ! -e ran ]] || fail "the program ran"
    expect_logged 'verdict=hardware' n1 n2
    expect_nothing_left
}

test_the_prolog_passes_and_leaves_the_gpu_empty() {
    local used=(nvidia-smi --id=0 --query-gpu=memory.used '--format=csv,noheader,nounits')
    begin_on_gpu prolog=on
    user srun -w n1 --gres=gpu:1 --tp-validate=quick "${used[@]}"
    show_lines
    expect_status 0
    # The driver counts a MiB of its own for a moment; a context would hold hundreds.
    (($(cat out) <= $("${used[@]}") + 4)) || fail "the program found $(cat out) MiB in use"
    expect_equal "$(grep -Ec 'verdict=(pass|warn) level=quick backend=cuda' "$(node_log n1)")" 2
    user "$TPV_COMMAND" history n1 --config="$scratch/site.conf"
    cat out
    expect_text out ' is GPU-.*, serial .*, driver [0-9]'
}

test_the_prolog_drains_for_the_memory_drill() {
    begin_on_gpu prolog=on
    site_adds 'inject = memory,rank=0'
    user srun -w n1 --gres=gpu:1 touch ran
    show_lines
    [[ $status != 0 && ! -e ran ]] || fail "the program ran"
    reason_of n1 | tee reason
    expect_text reason '^tp-validate: DRILL wrong-data: GPU'
}

test_a_failed_program_is_followed_by_a_retest() {
    begin_on_gpu
    finish --gres=gpu:1 --tp-validate=quick --wrap 'exit 7'
    cat job.err
    expect_text job.err 'verdict=(pass|warn) level=quick backend=cuda .*answer=none when=after$'
    expect_equal "$(job_field ExitCode)" 7:0
}

# train PAUSE: PyTorch on four virtual GPUs. After five steps rank 2 pauses before each all-reduce.
train() {
    python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' || skip "PyTorch is not installed"
    begin_on_gpu
    cat >train.py <<'PROGRAM'
import os, sys, time
import torch, torch.distributed as dist
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
data = torch.ones(1024, device="cuda")
for step in range(1000):
    if step >= 5 and dist.get_rank() == 2:
        print(os.getpid(), flush=True)
        time.sleep(float(sys.argv[1]))
    dist.all_reduce(data)
    torch.cuda.synchronize()
PROGRAM
    (enter_virtual_node "$PWD" && VIRTUAL_GPUS=4 submit -t2 -w n2 -c4 --gres=gpu:1 --wrap \
        "CUDA_VISIBLE_DEVICES=0 torchrun --nproc-per-node=4 --master-addr=127.0.0.1 train.py $1")
    job=$(last_job)
    until [[ -s job.out ]]; do
        ! job_has_ended || fail "$(grep -m 8 -i error job.err)"
        sleep 0.2
    done
    sleep 0.5
    local began=$EPOCHREALTIME
    user "$TPV_COMMAND" explain "$job" --format=json
    awk "BEGIN { print $EPOCHREALTIME - $began, \"s\" }"
    jq -c '.verdict, .findings[].message, .checks[-1]' out
}

test_explain_names_the_rank_for_which_pytorch_waits() {
    train 600
    expect_json '.findings[0] | .id == "job-rank-lags" and .nodes == ["n2"] and .evidence ==
        {rank_number: 2, gpu_index: 2, process_id: '"$(head -n 1 job.out)}"
}

test_explain_finds_nothing_in_a_slow_job() {
    train 1
    expect_status 0
    expect_json '.checks[-1].status == "pass"'
}

nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "there is no GPU"
become_root "$@"
stage_plugin
GPUS=1 start_cluster
run_tests
