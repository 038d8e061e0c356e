#!/usr/bin/env bash
# srun --tp-validate against real daemons, for an unprivileged user.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

drill='--tp-validate-args=--inject=memory,rank=1 --checks=gpu-memory'

# Each rank notes its node and the GPUs that it sees.
watch_ranks() { hook "echo \$SLURMD_NODENAME \$CUDA_VISIBLE_DEVICES >>$PWD/ranks"; }
ranks_seen() { sort ranks | uniq -c | xargs; }
watch_step() { hook "echo \"\$TP_VALIDATE_PLUGIN_STEP\" >$PWD/step"; }

test_without_the_option_nothing_happens() {
    begin
    user srun -N2 --gres=gpu:1 echo ran
    expect_status 0
    expect_equal "$(cat err)" ""
    expect_not_logged n1
}

test_a_pass_starts_the_program_and_is_logged_on_each_node() {
    begin
    user srun -N2 -n4 --tp-validate sh -c 'echo ran; env | grep SLURM_TP_VALIDATE; exit 7'
    expect_status 7
    expect_equal "$(xargs <out)" "ran ran ran ran"
    expect_summary err 'verdict=pass level=standard backend=host ranks=4 seconds='
    expect_logged 'verdict=pass .*ranks=4' n1 n2
    expect_not_logged n3
}

test_a_failure_stops_the_program_everywhere() {
    begin
    user srun -N2 -n4 --export=NONE --kill-on-bad-exit --tp-validate=quick \
        --tp-validate-args=--inject=corrupt,rank=1 /bin/touch ran
    expect_status 3
    [[ ! -e ran ]] || fail "the program ran"
    expect_summary err verdict=hardware
    expect_logged verdict=hardware n1 n2
    expect_text "$(node_log n1)" 'tp-validate: job=[0-9]+ finding=hardware'
    expect_nothing_left
}

test_the_files_count_of_ranks_does_not_limit_a_job() {
    begin
    site_says backend=host checks=tp-allreduce ranks=1
    user srun -n2 --tp-validate --tp-validate-args=--tp=2 true
    expect_summary err 'verdict=pass .*ranks=2'
}

test_on_fail_continue_runs_the_program() {
    begin
    user srun -n2 --tp-validate "$drill --on-fail continue" echo ran
    expect_status 0
    expect_text out ran
    expect_text err 'verdict=(hardware|fail|setup)'
}

test_no_command() {
    begin
    user srun -N2 --tp-validate=quick
    expect_status 0
    expect_equal "$(wc -l <err) $(cat out)" "1 "
    expect_logged 'verdict=pass level=quick' n1 n2
    user srun -N2 -n4 --tp-validate "$drill --format=json"
    expect_status 3
    expect_json ".bootstrap == \"$(usual_bootstrap)\" and .findings[0].ranks == [1]"
    TP_VALIDATE_FORMAT=json TP_VALIDATE_CONFIG='' user srun --tp-validate
    expect_json '.verdict == "pass" and .backend == "host"'
    user srun --tp-validate --no-such-option
    expect_text err 'no-such-option'
}

test_bad_options_are_refused_at_submission() {
    begin
    for command in 'srun true' 'salloc true' 'sbatch --wrap=true'; do
        read -r client program <<<"$command"
        user "$client" --tp-validate=fast "$program"
        expect_status 2
        expect_text err 'quick, standard, deep, passive or off'
        user "$client" --tp-validate --tp-validate-args=--checks=nonsense "$program"
        expect_status 2
        expect_text err 'nonsense.*tp-allreduce'
    done
    user srun --tp-validate --tp-validate-args=--prolog true
    expect_status 2
    user srun --tp-validate --tp-validate-args="--report='open" true
    expect_status 2
    user srun -w n1 --tp-validate --tp-validate-args=--report=/nowhere/report.json touch ran
    expect_status 2
    [[ ! -e ran ]] || fail "the program ran"
    expect_nothing_left
    expect_text "$(node_log n1)" 'job=[0-9]+ action=refused - .*/nowhere/report.json'
    expect_no_text "$(node_log n1)" verdict=
}

test_one_task_a_node_gets_a_rank_for_each_gpu() {
    begin
    watch_ranks
    user srun -N2 --ntasks-per-node=1 --gpus-per-node=3 --mpi=none --tp-validate \
        --tp-validate-args="--report '$PWD/a report.json'" printenv CUDA_VISIBLE_DEVICES
    expect_status 0
    expect_equal "$(xargs <out)" "0,1,2 0,1,2"
    expect_equal "$(ranks_seen)" "3 n1 0,1,2 3 n2 0,1,2"
    expect_json '.ranks | length == 6' 'a report.json'
    expect_equal "$(stat -c %U 'a report.json')" nobody
}

test_uneven_gpu_counts_keep_peers_visible() {
    begin
    watch_ranks
    user srun -N2 -n3 --gpus-per-task=2 --tp-validate true
    expect_status 0
    expect_equal "$(ranks_seen)" "4 n1 0,1,2,3 2 n2 0,1"
    expect_logged 'verdict=(pass|warn) .*ranks=6' n1 n2
}

test_a_step_on_some_of_the_nodes() {
    begin
    watch_ranks
    user salloc -N3 --gres=gpu:2 srun -N2 -n2 -w n2,n3 --tp-validate true
    expect_status 0
    expect_equal "$(ranks_seen)" "2 n2 0,1 2 n3 0,1"
    expect_not_logged n1
}

test_the_diagnosis_learns_of_the_users_step() {
    begin
    watch_step
    user srun -N2 -n4 --ntasks-per-node=2 --gpus-per-task=1 --gpu-bind=closest --tp-validate true
    for word in container=0 tasks=4 nodes=2 max-tasks-per-node=2 gpus-per-node=2 gpus-per-task=1 \
        gpu-bind=closest; do
        expect_text step "(^| )$word( |$)"
    done
    ln -s /bin/true podman
    user srun --tp-validate ./podman
    expect_status 0
    expect_text err 'finding=warn.*container'
}

test_ranks_start_as_the_users_tasks_would() {
    begin
    mkdir -m 777 there
    local probe='echo "$NCCL_ONE/$NCCL_TWO $PWD $(ulimit -n) $(ulimit -l)"'
    hook "$probe >$PWD/rank"
    ulimit -S -n 777 -l 999
    export NCCL_ONE=1 NCCL_TWO=2
    for options in '' '--export=NCCL_TWO=x -D there' '--export NONE --propagate=NOFILE'; do
        # shellcheck disable=SC2086 # several words
        user srun $options --tp-validate /bin/sh -c "$probe"
        expect_status 0
        expect_equal "$(cat rank)" "$(cat out)"
    done
}

test_gpus_of_a_running_step_are_left_alone() {
    begin
    watch_ranks
    user salloc -N1 -n2 --gres=gpu:2 bash -c '
        srun -n1 --exact --gres=gpu:1 sh -c "touch busy; sleep 60" &
        until [ -e busy ]; do sleep 0.05; done
        srun -n1 --exact --gres=gpu:1 --tp-validate touch ran'
    expect_status 5
    expect_text err 'finding=untested.*step [0-9]+\.0 holds GPUs'
    [[ ! -e ran && ! -e ranks ]] || fail "something ran"
    expect_logged verdict=untested n1
}

test_a_heterogeneous_job_is_untested() {
    begin
    user srun --tp-validate -N1 touch ran : -N1 touch ran
    expect_status 5
    expect_summary err verdict=untested
    expect_text err heterogeneous
    [[ ! -e ran ]] || fail "the program ran"
    expect_logged verdict=untested n1 n2
}

interrupt_with() {
    begin
    hook "touch $PWD/started-\$SLURMD_NODENAME"
    rm -f started-*
    "${as_nobody[@]}" srun -N2 --tp-validate --tp-validate-args=--inject=hang,rank=0 touch ran 2>err &
    wait_until 30 test -e started-n1 -a -e started-n2
    kill -s "$1" $!
    status=0
    wait $! || status=$?
    expect_status "$2"
    [[ ! -e ran ]] || fail "the program ran"
    expect_nothing_left
    expect_logged verdict=untested n1 n2
}

test_signals_end_the_validation_and_the_job() {
    interrupt_with TERM 143
    interrupt_with INT 130
}

test_ctrl_c_and_line_ends_work_under_pty() {
    command -v script >/dev/null || skip "script is not installed"
    begin
    hook "touch $PWD/started"
    user env SHELL=/bin/sh script -qe /dev/null \
        -c 'exec srun --pty -n2 --tp-validate --tp-validate-args=--inject=hang,rank=0 touch ran' \
        < <(wait_until 30 test -e started && sleep 1 && printf '\003' && wait_until 30 queue_is_empty)
    expect_status 130
    expect_text out $'has tested nothing.*\r$'
    [[ ! -e ran ]] || fail "the program ran"
}

# The end comes at many moments of the ranks' start, so that it finds some of them in PMIx_Init.
end_while_ranks_start() {
    local delay
    begin
    hook "touch $PWD/started"
    for delay in $(seq 0 4 96); do
        rm -f started
        "${as_nobody[@]}" srun -N2 -n8 -O --tp-validate --tp-validate-args=--inject=hang,rank=0 \
            touch ran 2>err &
        wait_until 30 test -e started
        sleep "${delay}e-3"
        if [[ $1 == scancel ]]; then scancel --user="$nobody"; else kill -s "$1" $!; fi
        ! wait $! || fail "srun succeeded"
        expect_nothing_left
    done
    [[ ! -e ran ]] || fail "the program ran"
    wait_until 20 no_step_daemon_runs
    expect_no_text "$(node_log n2)" verdict=fail
}

full_a_signal_while_ranks_start_strands_no_slurmstepd() { end_while_ranks_start TERM; }
full_scancel_while_ranks_start_strands_no_slurmstepd() { end_while_ranks_start scancel; }

full_a_killed_srun_takes_the_validator_with_it() { interrupt_with KILL 137; }

test_a_validator_that_gives_no_verdict_is_no_pass() {
    begin
    hook 'exit 0'
    user salloc -N2 bash -c 'srun --tp-validate touch ran; echo "first $?"; srun -N1 echo second'
    expect_equal "$(xargs <out)" "first 5 second"
    expect_text err 'finding=untested.*no verdict'
    expect_logged verdict=untested n1 n2
    user srun --tp-validate --tp-validate-args=--on-untested=continue echo ran
    expect_text out ran
}

full_a_validator_that_hangs_is_ended() {
    begin
    hook 'exec sleep 600'
    user srun -N2 --tp-validate --tp-validate-args=--timeout=2 touch ran
    expect_status 5
    expect_text err 'no verdict within the timeout'
    expect_nothing_left
}

test_a_stalled_bootstrap_is_tried_again() {
    begin
    hook '[ "$TP_VALIDATE_PLUGIN_ATTEMPT$SLURM_PROCID" != first1 ] || exec sleep 600'
    user srun -N2 --tp-validate --tp-validate-args=--timeout=9 echo ran
    expect_status 0
    expect_text err 'trying again'
    expect_summary err verdict=pass
    expect_nothing_left # the epilogs have run, and must add no summary for the first try
    expect_logged verdict=pass n1 n2
}

full_a_rank_that_never_arrives_stops_the_job() {
    begin
    hook '[ "$SLURM_PROCID" != 1 ] || exec sleep 600'
    user srun -N2 --tp-validate --tp-validate-args=--timeout=9 touch ran
    expect_status 1
    [[ ! -e ran ]] || fail "the program ran"
    expect_summary err verdict=
    expect_logged verdict= n1 n2
    expect_nothing_left
}

test_a_job_cannot_forge_or_flood_the_log() {
    begin
    hook "bash -c 'printf \"error: forged\\ntp-validate: job=0 \\033[2J\\n\"; yes tp-validate: x' \
        >&\$TP_VALIDATE_PLUGIN_LOG_FD 2>/dev/null; exit"
    sed -i '1s/.*/#!\/bin\/bash/' "$TPV_COMMAND" # dash cannot name descriptors above 9
    user srun -w n1 --tp-validate true
    expect_text "$(node_log n1)" 'tp-validate: job=[1-9][0-9]* \?\[2J'
    expect_no_text "$(node_log n1)" forged
    (($(wc -l <"$(node_log n1)") < 100)) || fail "the log was flooded"
}

test_a_job_cannot_pass_its_lines_off_as_roots() {
    begin
    hook "bash -c 'printf \"tp-validate: %s\\n\" \"action=drain - n1 is drained\" \\
        \"verdict=hardware level=quick when=prolog\" >&\$TP_VALIDATE_PLUGIN_LOG_FD'; exit"
    sed -i '1s/.*/#!\/bin\/bash/' "$TPV_COMMAND"
    user srun -w n1 --tp-validate true
    expect_text "$(node_log n1)" 'n1 is drained'
    expect_no_text "$(node_log n1)" 'action=drain|when=prolog'
}

test_a_bad_verdict_names_a_step_for_the_accounting() {
    begin
    user salloc -N2 bash -c 'srun --tp-validate --tp-validate-args="--inject=memory,node=n2 --checks=gpu-memory" true &
        while kill -0 $!; do scontrol show step $SLURM_JOB_ID; done'
    expect_text out ' Name=tp-validate:hardware:n2 '
}

test_a_fault_on_gpus_that_a_job_never_asked_for_does_not_stop_it() {
    begin default=quick
    site_adds 'checks = gpu-memory' 'inject = memory,rank=0'
    user srun --exclusive --gres=none echo ran
    expect_equal "$status $(cat out err)" "0 ran"
    user srun --exclusive echo ran
    expect_equal "$status $(cat out)" "0 ran"
    expect_summary err verdict=hardware
    user srun --exclusive --gres=gpu:1 echo ran
    expect_status 3
}

test_the_sites_default() {
    begin default=quick
    user srun -N2 --gres=gpu:1 true
    expect_summary err 'verdict=pass level=quick'
    TP_VALIDATE_LEVEL=standard user srun --gres=gpu:1 true
    expect_summary err 'verdict=pass level=standard'
    for options in '--gres=gpu:1 --tp-validate=off' -N2; do
        # shellcheck disable=SC2086 # several words
        user srun $options true
        expect_equal "$status $(cat err)" "0 "
    done
    user srun -N2 --gres=gpu:2 "$drill" touch ran
    expect_status 3
    site_says 'levle = quick'
    user srun --gres=gpu:1 echo ran
    expect_text err 'finding=untested.*levle'
    expect_text out ran
}

run_open_mpi() {
    need_pmix
    command -v mpicc >/dev/null || skip "Open MPI is not installed"
    begin
    mpicc -o sum -x c - <<'SOURCE'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d\n", sum);
    return MPI_Finalize();
}
SOURCE
    # The nodes share a host, and so would the names of their shared memory.
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo SLURM_PMIX_FENCE=ring
    for _ in $(seq "$1"); do
        user srun -N2 -n4 --mpi=pmix --tp-validate ./sum
        expect_equal "$status $(xargs <out)" "0 6 6 6 6"
    done
}

test_open_mpi_runs_afterwards() { run_open_mpi 1; }
full_open_mpi_runs_afterwards_20_times_in_20() { run_open_mpi 20; }

become_root "$@"
stage_plugin
NODES=3 GPUS=4 start_cluster
run_tests
