#!/usr/bin/env bash
# After a validated program has failed: the three answers, the job's record, and the site's epilog.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory

# The program can then plant a fault with $plant.
allow_planting() {
    chmod 666 "$scratch/site.conf"
    plant="echo inject = memory,node=$1 >>$scratch/site.conf"
}

expect_comment() { expect_equal "$(comment_of "${2:-$job}" comment)" "$1"; }
count_after() { grep -c ' when=after$' "$1" || true; }

test_a_plain_failure_blames_nobody_and_keeps_its_status() {
    begin
    finish -N2 --gres=gpu:2 --comment='my own' --tp-validate --tp-validate-args='--on-fail=requeue --report=r.json' --wrap 'exit 7'
    expect_equal "$(job_field ExitCode) $(job_field Restarts)" "7:0 0"
    expect_text job.err 'verdict=pass level=quick .*ranks=4 .* answer=none when=after$'
    expect_text job.err '^The program ended with status 7. tp-validate has found no fault in the machine.$'
    expect_comment 'my own tp-validate:pass;after=none'
    expect_json '.when == "before" and .answer == null' r.json
    expect_json '.when == "after" and .answer == "none"' r.json.after
    expect_equal "$(count_after "$(node_log n2)")" 1
    expect_nothing_left
}

test_nothing_follows_a_success_or_with_after_off() {
    begin
    finish --gres=gpu:1 --tp-validate --wrap 'srun --tp-validate true'
    expect_equal "$(count_summaries job.err) $(count_after job.err)" "2 0"
    finish --gres=gpu:1 --tp-validate --tp-validate-args='--after=off --record=off' --wrap 'exit 1'
    expect_equal "$(count_summaries job.err)" 1
    expect_comment '(null)'
    finish --gres=gpu:1 --tp-validate --tp-validate-args=--record=faults --wrap 'exit 1'
    expect_comment '(null)'
    wait_until 20 queue_is_empty
    expect_equal "$(find "$scratch/tpv/state" -name "*-$job")" ""
}

test_the_test_after_a_script_is_confined_as_the_script_was() {
    [[ -n ${CGROUPS:-} ]] || skip "it needs CGROUPS"
    begin
    hook "[ -z \"\$TP_VALIDATE_PLUGIN_AFTER\" ] || { touch $PWD/begun; sleep 2; }"
    submit --gres=gpu:1 --tp-validate --wrap 'cat /proc/self/cgroup >script; echo $PPID >stepd; exit 1'
    wait_until 30 test -e begun
    expect_text script "/job_$job/"
    cmp script "/proc/$(pgrep -P "$(<stepd)" -x srun)/cgroup"
}

test_a_crash_points_at_the_program() {
    begin
    user salloc --gres=gpu:1 --tp-validate sh -c 'srun true; srun sh -c "kill -SEGV \$\$"'
    expect_status 139
    expect_text err 'answer=program when=after$'
    expect_text err 'id=program-fault - the program crashed with signal 11'
    expect_comment 'tp-validate:pass;after=program' "$(last_job)"
}

test_an_srun_and_its_script_fail_as_one() {
    begin
    finish -N2 --gres=gpu:1 --tp-validate --wrap 'srun -K --tp-validate sh -c "[ \$SLURM_PROCID = 0 ] && exit 9; sleep 30"'
    expect_equal "$(count_after job.err)" 1
    finish -N2 --gres=gpu:1 --tp-validate --wrap 'srun -K sh -c "[ \$SLURM_PROCID = 0 ] && exit 9; sleep 30"'
    expect_equal "$(count_after job.err)" 1
}

test_a_fault_in_mid_job_is_named_and_the_job_resumes_elsewhere() {
    begin
    allow_planting n2
    submit -N2 --gres=gpu:2 --tp-validate --tp-validate-args=--on-fail=requeue --wrap "
        echo \$SLURM_JOB_NODELIST; [ -n \"\$SLURM_RESTART_COUNT\" ] || { $plant; exit 1; }"
    wait_until 60 grep -qs 'is requeueing' job.err
    wait_until 20 job_is PENDING
    expect_text job.err 'verdict=hardware .*culprits=n2 .*answer=fault when=after$'
    expect_text job.err '^The program ended with status 1. tp-validate has found broken hardware on n2.$'
    expect_comment 'tp-validate:pass;after=hardware:n2;requeues=1'
    wait_until 60 job_is COMPLETED
    expect_equal "$(xargs <job.out)" 'n[1-2] n[1,3]'
}

test_nothing_runs_after_scancel_or_ctrl_c() {
    begin
    submit --gres=gpu:1 --tp-validate --wrap 'trap "exit 1" TERM; touch ran; sleep 60 & wait'
    wait_until 30 test -e ran
    scancel "$job"
    wait_until 30 queue_is_empty
    expect_equal "$(count_after job.err)" 0

    finish --gres=gpu:1 --tp-validate --wrap 'srun -K --tp-validate sh -c "scancel \$SLURM_JOB_ID.\$SLURM_STEP_ID; sleep 30"'
    expect_equal "$(count_after job.err)" 0

    # The program's answer to Ctrl-C is a status like any other.
    user salloc --gres=gpu:1 setsid -w sh -c 'exec srun --tp-validate sh -c "kill -INT -$$; sleep 0.2; exit 1"'
    expect_equal "$status $(count_after err)" "1 0"
    expect_nothing_left
}

test_beside_another_step_only_passive_checks_run() {
    begin
    driver_says
    site_adds checks=gpu-state
    user salloc --gres=gpu:1 sh -c 'srun --overlap sh -c "touch ran; sleep 60" & until [ -e ran ]; do sleep 0.1; done
        srun --overlap --tp-validate=passive false; kill $!'
    expect_text err 'verdict=[a-z]+ level=passive .* when=after$'
    expect_no_text err 'holds GPUs'
}

# since_the_gate COMMAND: the site validates, and the program changes what the machine says.
since_the_gate() {
    mkdir -p root/dev
    : >root/dev/kmsg
    echo 'oom_kill 2' >root/proc/vmstat
    chmod -R a+rwX .
    site_adds checks=xids,gpu-state
    finish --gres=gpu:1 --wrap "$1; exit 1"
}

logs_xid() { echo "echo \"4,1,\$(awk '{ printf \"%.0f\", \$1 * 1e6 }' /proc/uptime),-;NVRM: Xid (PCI:0000:1a:00): $1, pid=1\" >>root/dev/kmsg"; }

test_what_has_changed_since_the_gate_is_told() {
    begin default=quick
    driver_says '0 replays 100'
    since_the_gate "echo '0 replays 900' >scenario; echo 'oom_kill 3' >root/proc/vmstat"
    expect_text job.err 'verdict=warn level=passive .* answer=none when=after$'
    expect_text job.err 'id=counters-grew - .*pcie_replays grew by 800 since the program started'
    expect_text job.err 'id=counters-grew - .*killed 1 of the node.s processes'
    since_the_gate "$(logs_xid 31)"
    expect_text job.err 'id=program-fault - .*Xid 31 since the program started'
    expect_comment 'tp-validate:pass;after=program'
    since_the_gate "$(logs_xid 79)"
    expect_text job.err 'finding=hardware .*id=xid - .*Xid 79 since the program started'
    expect_comment 'tp-validate:pass;after=hardware:n1'
}

test_the_epilog_tests_after_a_lone_srun_that_failed() {
    begin prolog=on
    allow_planting n1
    user srun -w n1 --gres=gpu:1 true
    wait_until 30 queue_is_empty
    expect_no_text "$(node_log n1)" when=epilog
    user srun -w n1 --gres=gpu:1 sh -c "$plant; exit 1"
    wait_until 30 has_reason n1
    expect_text "$(node_log n1)" 'action=retest - the job failed'

    begin prolog=on epilog=off
    user srun -w n1 --gres=gpu:1 false
    wait_until 30 queue_is_empty
    expect_no_text "$(node_log n1)" when=epilog
}

test_the_epilog_leaves_a_cancelled_job_alone() {
    begin epilog=failed
    submit -w n1 --gres=gpu:1 --wrap 'touch ran; sleep 60'
    wait_until 30 test -e ran
    scancel "$job"
    wait_until 30 queue_is_empty
    expect_not_logged n1
}

full_a_job_or_a_step_that_runs_out_of_time_is_looked_into() {
    begin epilog=failed
    submit -w n2 --gres=gpu:1 --wrap 'srun -t1 --tp-validate sleep 600; true'
    submit -w n1 -t1 --gres=gpu:1 --tp-validate --wrap 'sleep 600'
    wait_until 200 queue_is_empty
    expect_text "$(node_log n1)" 'action=retest - the job ran out of time'
    expect_text "$(node_log n1)" 'verdict=pass .*when=epilog'
    expect_equal "$(count_after "$(node_log n1)") $(count_after "$(node_log n2)")" "0 1"
}

full_a_hundred_jobs_that_fail_by_themselves_blame_nobody() {
    local i ways=('exit 1' 'srun false' 'srun --tp-validate sh -c "exit 2"' 'kill -ABRT $$' 'no-such-program')
    begin prolog=on
    site_adds checks=gpu-memory,tp-allreduce on-fail=requeue
    for i in {1..100}; do submit -N2 --gres=gpu:2 --tp-validate --wrap "${ways[i % 5]}"; done
    wait_until 900 queue_is_empty
    expect_equal "$(grep -c 'verdict=pass .*answer=none when=after$' job.err)" 100
    expect_no_text job.err 'culprits=|requeueing'
    expect_nothing_left
}

become_root "$@"
stage_plugin
NODES=3 GPUS=2 EXTRA_CONF=$(short_credentials) start_cluster
run_tests
