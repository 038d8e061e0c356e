#!/usr/bin/env bash
# --spares: what the job's variables say, and where its steps really land.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory

write_script() {
    cat >script <<'SCRIPT'
#!/bin/sh
#SBATCH --nodes=4 --ntasks-per-node=2 --gpus=8
echo $SLURM_JOB_NODELIST $SLURM_JOB_NUM_NODES $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_GPUS $TP_VALIDATE_VERDICT
srun printenv SLURMD_NODENAME | sort | xargs
srun -N1 -n1 --gpus=1 -x "$(scontrol show hostnames | head -n 2 | paste -s -d ,)" -- printenv SLURMD_NODENAME
squeue -h -j $SLURM_JOB_ID -o %D
SCRIPT
    chmod 755 script
}

# expect_nodes FILE LIST HELD: what the script says where it has those nodes, and Slurm holds so many.
expect_nodes() {
    local nodes
    nodes=$(scontrol show hostnames "$2")
    expect_equal "$(<"$1")" "$2 3 6 2(x3) 6 pass
$(sed p <<<"$nodes" | xargs)
$(tail -n 1 <<<"$nodes")
$3"
}

with_bad() { echo "--tp-validate-args=--spares=1 --waive=idle-option --inject=memory,node=$1"; }
held() { [[ -n ${STEPMGR:-} ]] && echo 4 || echo 3; }

test_a_bad_node_in_each_position_is_replaced() {
    local row bad
    for row in 'n1 n[2-4] 4' "n2 n[1,3-4] $(held)" "n3 n[1-2,4] $(held)" "n4 n[1-3] $(held)"; do
        read -r bad nodes count <<<"$row"
        begin
        write_script
        finish --tp-validate "$(with_bad "$bad")" script
        expect_nodes job.out "$nodes" "$count"
        [[ $bad == n4 ]] || expect_equal "$(comment_of "$job" comment)" "tp-validate:pass;replaced=$bad"
    done
}

test_an_exclusive_job_keeps_its_spare_and_leaves_the_node_usable() {
    begin
    write_script
    finish --exclusive --tp-validate "$(with_bad n2)" script
    expect_nodes job.out 'n[1,3-4]' 4
    user srun -w n2 --exclusive true
    wait_until 30 all_idle
    user srun -w n2 --immediate=20 true
    expect_status 0
}

test_salloc_gets_good_nodes_and_validates_once() {
    begin
    write_script
    user salloc -N4 --ntasks-per-node=2 --gpus=8 --tp-validate "$(with_bad n1)" ./script
    expect_nodes out 'n[2-4]' "$(held)"
    expect_equal "$status $(count_summaries err)" "0 2"
}

test_the_site_drains_the_replaced_node_and_later_tests_leave_it_out() {
    begin prolog=on
    hook '[ -n "${SLURM_SCRIPT_CONTEXT:-}" ] && [ "$SLURM_SCRIPT_CONTEXT" != epilog_slurmd ] || set -- "$@" --inject=memory,node=n1'
    finish -N4 --gres=gpu:1 --tp-validate --tp-validate-args='--spares=1 --waive=idle-option' --wrap \
        'echo "[$CUDA_VISIBLE_DEVICES]"; srun --tp-validate true; exit 1'
    expect_equal "$(<job.out) $(grep -c 'verdict=pass .*nodes=n.2-4.' job.err)" "[] 3"
    wait_until 30 has_reason n1
}

test_more_culprits_than_spares_stop_the_job() {
    begin
    finish -N4 --gres=gpu:1 --tp-validate "$(with_bad n2) --inject=memory,node=n4" --wrap 'touch ran'
    expect_equal "$(job_field ExitCode) $(comment_of "$job" comment)" "3:0 tp-validate:hardware:n4;replaced=n2"
    expect_text job.err 'too few spares left to replace n4'
    [[ ! -e ran ]] || fail "the script ran"
}

expect_refused() {
    user "${@:2}"
    expect_status 2
    expect_text err "$1"
}

test_spares_that_cannot_work_are_refused_at_once() {
    local two=(--tp-validate --tp-validate-args=--spares=2)
    begin
    write_script
    expect_refused 'is for sbatch and salloc' srun -N4 "${two[@]}" true
    expect_refused "leaves none of the job's 2 nodes" sbatch -N2 "${two[@]}" --wrap true
    expect_refused "leaves none of the job's 2 nodes" salloc --nodes 2 "${two[@]}" true
    expect_refused "leaves none of the job's 4 nodes" sbatch --tp-validate --tp-validate-args=--spares=4 script
    expect_refused 'Leave --no-shell out' salloc -N4 --no-shell "${two[@]}"
    queue_is_empty || fail "a job was submitted"
    finish "${two[@]}" --wrap true
    expect_equal "$(job_field ExitCode)" 2:0
    site_adds 'spares = 1'
    expect_refused 'a configuration file cannot set it' sbatch -N4 --tp-validate script
}

become_root "$@"
stage_plugin
NODES=4 GPUS=2 start_cluster
run_tests
