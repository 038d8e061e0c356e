#!/usr/bin/env bash
# The prolog, the retest after a job and the health check: what drains a node, and what must not.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory

start_with_prolog_flags() {
    NODES=4 GPUS=2 EXTRA_CONF="$1
Prolog=$scratch/prolog
$(short_credentials)" start_cluster
}

test_a_healthy_node_passes_and_a_job_without_gpus_is_not_tested() {
    begin prolog=on
    user srun -w n1 --gres=gpu:2 echo ran
    expect_equal "$status $(cat out err)" "0 ran"
    expect_logged 'verdict=pass level=quick backend=host ranks=2' n1
    user srun -w n2 true
    expect_not_logged n2
}

test_a_drill_of_wrong_data_on_a_node_drains_it() {
    begin
    check_node n3 --ranks=4 --checks=tp-allreduce --inject=corrupt,node=n2
    expect_equal "$status $(drained)" "0 "
    check_node n2 --ranks=4 --checks=tp-allreduce --inject=corrupt,node=n2
    expect_equal "$status $(drained)" "3 n2"
}

test_the_prolog_takes_nothing_from_the_job() {
    begin prolog=on
    TP_VALIDATE_INJECT=memory,rank=0 user srun -w n1 --gres=gpu:1 --tp-validate=off \
        --tp-validate-args=--inject=memory,rank=0 true
    expect_status 0
    expect_logged verdict=pass n1
}

expect_requeue_to_a_healthy_node() {
    site_adds 'inject = memory,node=n1'
    submit --gres=gpu:1 --wrap 'echo $SLURMD_NODENAME'
    wait_until 60 job_has_ended
    expect_equal "$(job_field JobState) $(job_field Restarts) $(cat job.out)" "COMPLETED 1 n2"
    expect_equal "$(drained)" n1
    [[ $(reason_of n1) == 'tp-validate: DRILL wrong-data: rank 0'* ]] || fail "the reason is $(reason_of n1)"
}

test_a_fault_drains_the_node_and_requeues_the_job_without_a_hold() {
    begin prolog=on
    expect_requeue_to_a_healthy_node
    expect_logged verdict=hardware n1
}

full_a_fault_on_a_second_node_requeues_the_job_before_its_script() {
    "$TPV_SOURCE/slurm/cluster.sh" down "$cluster"
    trap '"$TPV_SOURCE/slurm/cluster.sh" down "$cluster"; start_with_prolog_flags ""' EXIT
    start_with_prolog_flags PrologFlags=Alloc,DeferBatch
    begin prolog=on
    site_adds 'inject = memory,node=n2'
    submit -N2 --gres=gpu:1 --wrap 'echo $SLURM_NODELIST'
    wait_until 60 job_has_ended
    expect_equal "$(wc -l <job.out) $(job_field Restarts) $(drained)" "1 1 n2"
}

# After a failed prolog, a slurmd that finds the job cancelled drains the node again every 15 s.
full_a_repaired_node_stays_in_service_after_a_job_was_cancelled() {
    "$TPV_SOURCE/slurm/cluster.sh" down "$cluster"
    trap '"$TPV_SOURCE/slurm/cluster.sh" down "$cluster"; start_with_prolog_flags ""' EXIT
    start_with_prolog_flags PrologFlags=Alloc,DeferBatch
    begin prolog=on
    site_adds 'inject = memory,node=n2'
    user salloc -N2 --gres=gpu:1 srun -w n2 -N1 -n1 touch ran
    [[ $status != 0 && ! -e ran ]] || fail "the job ran"
    submit -w n1,n3 --gres=gpu:1 --no-requeue --hold --wrap 'touch ran'
    site_adds 'inject = memory,node=n3'
    scontrol release "$job"
    wait_until 60 job_has_ended
    wait_until 30 queue_is_empty
    [[ ! -e ran ]] || fail "the script ran"
    expect_equal "$(drained)" n2,n3
    has_reason n2
    scontrol update nodename=n2,n3 state=resume
    sleep 17
    expect_equal "$(drained)" ""
}

full_the_prolog_script_does_the_same() {
    begin
    touch "$scratch/use-script"
    trap 'rm "$scratch/use-script"' EXIT
    expect_requeue_to_a_healthy_node
}

test_an_interactive_job_is_kept_off_a_faulty_node() {
    begin prolog=on
    site_adds 'inject = memory,node=n2'
    user salloc -N2 --gres=gpu:1 bash -c 'srun -w n2 -N1 -n1 touch ran; srun touch ran'
    [[ $status != 0 && ! -e ran ]] || fail "the job ran"
    expect_equal "$(drained)" n2
}

full_a_prolog_that_stops_the_validating_step_stops_the_program() {
    begin prolog=on default=quick
    site_adds 'inject = memory,node=n2'
    user srun -w n1,n2 --gres=gpu:1 touch ran
    [[ $status != 0 && ! -e ran ]] || fail "the job ran"
    expect_equal "$(drained)" n2
}

test_only_hardware_drains() {
    for trouble in 'levle = quick' 'backend = cuda' $'inject = crash,rank=0\nchecks = tp-allreduce' \
        $'inject = memory,rank=0\ndrain = off'; do
        begin prolog=on
        site_adds "$trouble"
        [[ $trouble != *cuda || ! -e /dev/nvidiactl ]] || continue
        user srun -w n1 --gres=gpu:1 echo ran
        expect_equal "$status $(cat out) $(drained)" "0 ran "
        expect_logged 'verdict=(untested|setup|fail|hardware)' n1
    done
    begin prolog=on
    hook 'kill -KILL $$'
    user srun -w n1 --gres=gpu:1 echo ran
    expect_equal "$status $(cat out) $(drained)" "0 ran "
    expect_logged verdict=untested n1
    rm "$scratch/hook"
    check_node n1 --levle=quick
    expect_status 0
    expect_text err levle
}

test_anothers_reason_is_kept() {
    begin
    scontrol update nodename=n1 state=drain reason='fan replacement'
    check_node n1 --inject=memory,rank=0
    expect_status 3
    check_node n1
    expect_status 0
    expect_equal "$(drained) $(reason_of n1)" "n1 fan replacement"
}

test_max_drained_holds_when_all_nodes_fail_at_once() {
    begin
    site_adds 'max-drained = 2' 'inject = memory,rank=0'
    for node in n1 n2 n3 n4; do
        (mkdir $node && cd $node && check_node $node && echo "$status" >status) &
    done
    wait
    expect_equal "$(cat n?/status | sort | xargs)" "0 0 3 3"
    expect_equal "$(drained | tr , '\n' | wc -l)" 2
    expect_text <(cat n?/err) 'max-drained \(2\) is reached'
}

full_a_stuck_call_to_slurm_is_named_and_changes_no_verdict() {
    begin
    mkdir bin
    printf '#!/bin/sh\nexec sleep 600\n' >bin/scontrol
    chmod 755 bin/scontrol
    cp bin/scontrol bin/sinfo
    PATH=$PWD/bin:$PATH check_node n1
    expect_equal "$status $(cat err)" "0 "
    PATH=$PWD/bin:$PATH check_node n1 --inject=memory,rank=0 --format=json
    expect_status 3
    expect_json '.verdict == "hardware"'
    expect_text err 'sinfo did not return'
}

test_a_timeout_names_its_step_and_drains_nothing() {
    begin
    check_node n1 --ranks=2 --checks=tp-allreduce --inject=hang,rank=0 --timeout=3 --format=json
    expect_status 0
    expect_json '.verdict != "pass" and .verdict != "hardware" and (.findings | length > 0)'
    expect_equal "$(drained)" ""
}

test_a_users_failure_is_retested_and_a_drill_of_theirs_drains_nothing() {
    begin prolog=on epilog=off
    rm -rf "$scratch/tpv/state"
    user srun -N2 --gres=gpu:1 --tp-validate --tp-validate-args=--inject=memory,node=n2 true
    expect_status 3
    expect_nothing_left
    expect_equal "$(grep -Eo ' (verdict|action)=[a-z]*' "$(node_log n2)" | xargs)" \
        "verdict=pass verdict=hardware action=retest verdict=pass action=retest verdict=pass verdict=pass"
    expect_no_text "$(node_log n1)" retest
    expect_equal "$(ls "$scratch/tpv/state")" partners-n2-0
}

test_the_retest_drains_when_it_sees_the_fault_too() {
    begin prolog=on
    chmod 666 "$scratch/site.conf" # the fault appears after the prolog
    user salloc -w n1 --gres=gpu:1 bash -c "srun true
        echo 'inject = memory,node=n1' >>$scratch/site.conf
        srun --tp-validate true; stat -c %U $scratch/tpv/state/retest-*; sinfo -h -t drain -o %N"
    chmod 644 "$scratch/site.conf"
    expect_equal "$(xargs <out)" root
    wait_until 30 has_reason n1
}

test_the_health_check_is_passive_beside_jobs() {
    local check=("$scratch/tpv/share/health-check.sh" --config="$scratch/site.conf" --ranks=1)
    begin
    export TP_VALIDATE_PLUGIN_COMMAND=$TPV_COMMAND SLURMD_NODENAME=n1
    site_adds 'inject = memory,rank=0'
    "${as_nobody[@]}" salloc -Q --no-shell -w n1
    capture "${check[@]}"
    expect_equal "$status $(drained)" "0 "
    expect_text out verdict=
    scancel --user="$nobody"
    wait_until 30 queue_is_empty
    capture "${check[@]}"
    expect_status 3
    has_reason n1
}

become_root "$@"
stage_plugin
cat >"$scratch/prolog" <<SCRIPT
#!/bin/sh
[ -e $scratch/use-script ] || exit 0
export TP_VALIDATE_PLUGIN_COMMAND=$TPV_COMMAND
exec $scratch/tpv/share/prolog.sh --config=$scratch/site.conf
SCRIPT
chmod 755 "$scratch/prolog"
start_with_prolog_flags ""
run_tests
