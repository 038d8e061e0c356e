#!/usr/bin/env bash
# The site's own test, row by row: what drains a node, what keeps a job off it, and what the job's
# owner can read. A dead driver is played by the stand-in libraries.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory

expect_kept_off() {
    rm -f ran
    user srun -w "$1" --gres="gpu:${3:-1}" touch ran
    wait_until 30 queue_is_empty
    [[ $status != 0 && $status != 124 && ! -e ran ]] || fail "the job ran, or srun hung"
    expect_text <(comment_of "$(last_job)") "^tp-validate: the job was kept off $1: .*$2"
}

expect_run_in_spite() {
    user srun -w "$1" --gres=gpu:1 echo ran
    expect_equal "$status $(cat out)" "0 ran"
    expect_text <(comment_of "$(last_job)") "^tp-validate: the job runs in spite of a fault on $1: .*$2"
}

test_wrong_data_that_repeats_drains_however_few_the_gpus() {
    for gpus in 1 2; do
        begin prolog=on
        site_says backend=host checks=tp-allreduce 'inject = corrupt,node=n1'
        expect_kept_off n1 wrong $gpus
        has_reason n1
    done
}

test_a_reason_has_the_gravest_fault_and_marks_only_a_drill() {
    begin
    driver_says '* remap-pending 1' '* ecc 1'
    site_adds 'inject = memory,node=n1'
    check_node n1
    expect_text <(sinfo -h -R) '^tp-validate: ecc: '
}

test_wrong_data_seen_once_is_told_to_the_owner() {
    begin prolog=on
    site_says backend=host checks=tp-allreduce 'inject = corrupt,node=n1,once'
    expect_run_in_spite n1 'did not happen again'
    expect_equal "$(drained)" ""
}

expect_unusable() {
    begin prolog=on
    driver_says "${@:2}"
    expect_kept_off n1 "$1"
    expect_text <(reason_of n1) "^tp-validate: .*$1"
}

test_an_absent_driver_drains() { expect_unusable 'not loaded' '* init !9'; }
test_a_mismatched_driver_drains() { expect_unusable mismatch '* init !18'; }
test_a_gpu_that_the_driver_cannot_start_drains() { expect_unusable 'error 999' '0 handle !999'; }
test_a_driver_that_hangs_twice_drains() { expect_unusable 'stuck.*nvmlInit' '* init hang'; }
test_a_fabric_that_never_registers_drains() { expect_unusable 'not started' '* fabric 1'; }

test_a_driver_that_comes_up_drains_nothing() {
    begin prolog=on
    driver_says '* init !9'
    site_adds timeout=60
    echo 30 >root/proc/uptime
    (sleep 3 && : >scenario) &
    user srun -w n1 --gres=gpu:1 echo ran
    expect_equal "$status $(cat out) $(drained)" "0 ran "
    expect_logged verdict=pass n1
}

test_a_missing_library_drains_nothing() {
    begin prolog=on
    site_says checks=gpu-state nvml-library=/nonexistent
    user srun -w n1 --gres=gpu:1 echo ran
    expect_equal "$status $(cat out) $(drained)" "0 ran "
}

test_the_health_check_spares_a_node_that_boots_or_has_no_gpus() {
    begin
    driver_says '* init !9'
    export SLURM_SCRIPT_CONTEXT=health_check
    check_node cpu
    expect_equal "$status $(reason_of cpu | grep -c tp-validate)" "0 0"
    echo 30 >root/proc/uptime
    check_node n1
    expect_equal "$status $(drained)" "0 "
    echo 3000 >root/proc/uptime
    check_node n1
    expect_equal "$status $(drained)" "3 n1"
}

test_beyond_max_drained_only_wrong_data_keeps_a_job_off() {
    begin prolog=on
    scontrol update nodename=n4 state=drain reason='tp-validate: just now'
    site_adds max-drained=1 'inject = memory,node=n1'
    expect_kept_off n1 memory
    submit --gres=gpu:1 --exclude=n2 --hold --wrap 'echo $SLURMD_NODENAME'
    scontrol update jobid="$job" admincomment='of the site'
    scontrol release "$job"
    wait_until 60 job_has_ended
    expect_equal "$(job_field Restarts) $(cat job.out)" "1 n3"
    expect_text <(comment_of "$job") '^of the site tp-validate: the job was kept off n1'

    driver_says '* init !18'
    site_adds max-drained=1
    expect_run_in_spite n1 mismatch
    expect_equal "$(drained)" n4
}

test_with_drain_off_the_job_runs_and_is_told() {
    begin prolog=on
    site_adds drain=off 'inject = memory,node=n1'
    expect_run_in_spite n1 memory
}

# The command's clock is put forward, since slurmctld stamps each drain itself.
test_max_drained_counts_only_the_last_hour() {
    begin
    echo '#include <time.h>
        time_t time(time_t *out) { struct timespec t; clock_gettime(0, &t); t.tv_sec += 3700;
                                   return out ? *out = t.tv_sec : t.tv_sec; }' | cc -shared -fPIC -o later.so -x c -
    scontrol update nodename=n3,n4 state=drain reason='tp-validate: awaiting repair'
    check_node n1 --max-drained=2 --inject=memory,rank=0
    expect_equal "$status $(drained)" "0 n3,n4"
    LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$PWD/later.so check_node n1 --max-drained=2 --inject=memory,rank=0
    expect_equal "$status $(drained)" "3 n1,n3,n4"
}

test_max_drained_leaves_out_nodes_that_are_powered_down() {
    begin
    scontrol update nodename=cloud state=drain reason='tp-validate: a machine that is gone'
    trap 'scontrol update nodename=cloud state=undrain' EXIT
    check_node n1 --max-drained=1 --inject=memory,rank=0
    expect_status 3
    has_reason n1
}

test_a_side_output_is_no_precondition() {
    begin prolog=on
    site_adds report=/nonexistent/report.json baseline=/nonexistent/baseline.json
    user srun -w n2 --tp-validate echo ran
    expect_equal "$status $(cat out)" "0 ran"
    expect_text err 'finding=warn check=report'
    expect_text err 'finding=warn check=baseline'
    site_adds 'inject = memory,node=n1'
    expect_kept_off n1 memory
}

test_a_full_disk_changes_nothing() {
    begin prolog=on state=/proc/no-room
    site_adds report=/dev/full
    user srun -w n2 --gres=gpu:1 echo ran
    expect_equal "$status $(cat out) $(drained)" "0 ran "
    site_adds 'inject = memory,node=n1'
    expect_kept_off n1 memory
}

full_a_stalled_controller_neither_holds_the_job_nor_lifts_the_limit() {
    begin prolog=on
    site_adds max-drained=2 'inject = memory,rank=0'
    hook "touch $PWD/at-\$SLURMD_NODENAME; until [ -e $PWD/stalled ]; do sleep 0.02; done"
    submit -N4 --gres=gpu:1 --wrap 'touch ran'
    wait_until 30 test -e at-n1 -a -e at-n2 -a -e at-n3 -a -e at-n4
    stall 9
    touch stalled
    wait $!
    wait_until 60 job_is PENDING
    wait_until 30 no_validator_runs
    expect_equal "$(sinfo -h -p all -N -t drain -o %E | cut -c 1-12 | xargs)" "tp-validate: tp-validate:"
    [[ $(job_field Priority) != 0 && ! -e ran ]] || fail "the job is held, or ran"
}

full_a_controller_that_stalls_beyond_slurms_limit_is_waited_for_in_the_background() {
    "$TPV_SOURCE/slurm/cluster.sh" down "$cluster"
    start PrologEpilogTimeout=5
    trap '"$TPV_SOURCE/slurm/cluster.sh" down "$cluster"; start' EXIT
    begin prolog=on
    site_adds 'inject = memory,node=n1'
    hook "touch $PWD/at; until [ -e $PWD/stalled ]; do sleep 0.02; done"
    submit --gres=gpu:1 --wrap 'echo $SLURMD_NODENAME'
    wait_until 30 test -e at
    stall 12
    touch stalled
    wait $!
    wait_until 90 job_has_ended
    expect_equal "$(cat job.out) $(drained)" "n2 n1"
    has_reason n1
}

start() {
    NODES=4 GPUS=2 EXTRA_CONF="${1:-}
$(short_credentials)
MessageTimeout=3
PrologFlags=Alloc,DeferBatch
NodeName=cpu Port=1
NodeName=cloud Port=2 State=CLOUD
PrivateData=cloud
SuspendProgram=/bin/true
ResumeProgram=/bin/true
PartitionName=others Nodes=cpu,cloud Hidden=YES SuspendTime=999999" start_cluster
}

become_root "$@"
stage_plugin
start
run_tests
