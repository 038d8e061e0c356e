#!/usr/bin/env bash
# A healthy job's program starts: after a long validation, a suspension, a signal that was meant for
# the program, a stalled controller, and strangers at the leader's port.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=burn-in

# The credentials of this cluster last 5 s.
test_a_validation_may_outlast_the_steps_credential() {
    local options='--tp-validate=deep --tp-validate-args=--duration=7'
    begin
    submit -w n2 --wrap "srun $options echo sbatch"
    # shellcheck disable=SC2086 # several words
    {
        "${as_nobody[@]}" salloc -Q -w n3 srun $options echo salloc >salloc.out 2>salloc.err &
        "${as_nobody[@]}" srun -w n4 $options 2>alone.err &
        user srun -w n1 -n2 $options sh -c 'echo srun; env | grep SLURM_TP_VALIDATE; exit 7'
    }
    wait -n && wait -n
    wait_until 30 job_has_ended
    expect_equal "$status $(cat out salloc.out job.out | xargs)" "7 srun srun salloc sbatch"
    expect_summary alone.err verdict=pass
    expect_no_text alone.err error
}

test_a_long_validation_leaves_the_step_its_own_time() {
    begin
    user salloc -Q srun -t1 --tp-validate=deep --tp-validate-args=--duration=6 \
        sh -c 'scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID'
    expect_text out TimeLimit=00:02:00
}

test_tasks_that_wait_end_with_their_job() {
    begin
    "${as_nobody[@]}" srun -N2 --tp-validate=deep touch ran 2>err &
    wait_until 30 ranks_run 2
    sleep 0.5
    scancel --user="$nobody"
    ! wait $! || fail "srun succeeded"
    expect_nothing_left
    wait_until 20 no_step_daemon_runs
    expect_no_text err 'Timed out'
    [[ ! -e ran ]] || fail "the program ran"
}

test_signals_reach_the_program_once_it_runs() {
    begin
    "${as_nobody[@]}" srun --tp-validate --tp-validate-args=--checks=tp-allreduce \
        bash -c 'trap "touch warned" USR1; sleep 1; touch ran; while sleep 0.1 || :; do :; done' 2>err &
    wait_until 30 test -e ran
    kill -USR1 $!
    wait_until 30 test -e warned
    kill -TERM $!
    wait_until 30 grep -q 'forcing job termination' err
    expect_nothing_left
}

full_a_suspension_is_not_counted() {
    local options=(--tp-validate=deep '--tp-validate-args=--duration=3 --timeout=6') jobs
    begin
    submit -w n1,n2 "${options[@]}" --wrap 'echo sbatch'
    "${as_nobody[@]}" srun -w n3,n4 "${options[@]}" echo srun >out 2>err &
    wait_until 30 ranks_run 4
    jobs=$(squeue -h -o %A | paste -s -d ,)
    scontrol suspend "$jobs"
    sleep 13
    [[ ! -s out ]] || fail "the job was not suspended in time"
    scontrol resume "$jobs"
    wait $!
    wait_until 60 job_has_ended
    expect_equal "$(cat out job.out | xargs)" "srun srun sbatch"
    expect_summary err verdict=pass
    expect_summary job.err verdict=pass
}

test_a_warning_for_the_program_ends_no_validation() {
    local options=(--tp-validate=deep --tp-validate-args=--duration=2) signal
    begin
    submit -w n1,n2 "${options[@]}" --wrap 'grep SigIgn /proc/self/status'
    "${as_nobody[@]}" srun -w n3,n4 "${options[@]}" grep SigIgn /proc/self/status >out 2>err &
    wait_until 30 ranks_run 4
    for signal in USR1 USR2; do
        scancel --signal=$signal --user="$nobody"
        scancel --signal=$signal --full "$job"
    done
    wait $!
    wait_until 60 job_has_ended
    expect_summary err verdict=pass
    expect_summary job.err verdict=pass
    while read -r _ ignored; do
        ((!(0x$ignored & 0xa00))) || fail "the program ignores SIGUSR1 or SIGUSR2"
    done < <(cat out job.out)
    expect_equal "$(cat out job.out | wc -l)" 3
}

# srun runs its --prolog just before the gate.
test_the_gate_waits_for_a_stalled_controller() {
    begin
    site_says backend=host checks=tp-allreduce
    printf '#!/bin/sh\ntouch %s/ready; until [ -e %s/stalled ]; do sleep 0.02; done\n' "$PWD" "$PWD" >pause
    chmod 755 pause
    "${as_nobody[@]}" srun -N2 --prolog="$PWD/pause" --tp-validate echo ran >out 2>err &
    local srun=$!
    wait_until 30 test -e ready
    stall 8
    touch stalled
    wait $srun
    expect_equal "$(xargs <out)" "ran ran"
    expect_summary err verdict=pass
}

leaders_port() {
    local pid
    for pid in $(pgrep -f "^$scratch/tpv/root/.*/bin/tp-validate"); do
        ss -Hltnp | awk -v own="pid=$pid," 'index($0, own) && !/slurmstepd/ { sub(/.*:/, "", $4); print $4 }'
    done | grep . >port
}

# The callers are this test's own, and so is the port.
test_idle_callers_do_not_use_up_the_leaders_files() {
    begin
    site_says backend=host checks=tp-allreduce
    hook 'ulimit -n 1024' "[ \$SLURM_PROCID = 0 ] || until [ -e $PWD/called ]; do sleep 0.05; done"
    "${as_nobody[@]}" srun -w n1 -n2 --tp-validate echo ran >out 2>err &
    wait_until 30 leaders_port
    ulimit -n 4096
    for _ in $(seq 1100); do
        # shellcheck disable=SC2034 # only to keep it open
        exec {caller}<>"/dev/tcp/127.0.0.1/$(<port)"
    done
    sleep 0.5
    touch called
    wait $!
    expect_summary err verdict=pass
    expect_no_text err 'trying again'
}

become_root "$@"
stage_plugin
NODES=4 EXTRA_CONF="$(short_credentials)
MessageTimeout=3" start_cluster
run_tests
