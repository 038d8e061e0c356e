#!/usr/bin/env bash
# A node's way out of service and back, and the doctor.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory

site() { capture "$TPV_COMMAND" "$1" --config="$scratch/site.conf" "${@:2}"; }
repair() { sed -i /inject/d "$scratch/site.conf"; }
expect_no_reservation() { expect_text <(scontrol show reservations) '^No reservations'; }

remembering() {
    begin "$@"
    rm -rf "$scratch/history"
    site_adds "history = $scratch/history" "metrics = $scratch/%n.prom"
}

test_the_whole_way_from_a_fault_to_the_next_job() {
    remembering prolog=on
    site_adds '[node n2]' 'inject = memory,rank=0'
    user srun -w n1 --gres=gpu:1 true
    expect_status 0
    user srun -w n2 --gres=gpu:1 touch ran
    wait_until 30 has_reason n2
    expect_text <(sinfo -h -R) '^tp-validate: DRILL w'
    wait_until 30 queue_is_empty
    expect_text "$scratch/n2.prom" '^tp_validate_last_drain_timestamp_seconds [0-9]+$'

    user "$TPV_COMMAND" history n2 --config="$scratch/site.conf"
    expect_text out 'prolog: hardware at level quick, job [0-9]+, with a drill'
    expect_text out 'drain: DRILL wrong-data'
    site history
    expect_text out '^1 of 2 nodes'
    expect_text out '^n2 +1 +1 .* wrong-data$'

    site resume n2
    expect_status 1
    has_reason n2
    expect_no_reservation

    repair
    site resume 'n[1-2]' --format=json
    expect_status 0
    expect_json '[.[].message] == ["was in service already", "has passed, and is back in service"]'
    expect_no_reservation
    user srun -w n2 --gres=gpu:1 touch ran
    [[ -e ran ]] || fail "the next job did not run"
    site history n2
    expect_text out 'retest: pass at level deep'
}

full_a_fault_between_nodes_is_retested_with_partners() {
    remembering prolog=on
    site_adds 'checks = tp-allreduce' 'inject = corrupt,node=n3,across-nodes' 'waive = idle-option'
    user srun -N3 --gres=gpu:2 --tp-validate true
    expect_status 3
    wait_until 60 has_reason n3
    expect_equal "$(drained)" n3
    expect_text <(reason_of n3) '^tp-validate: DRILL wrong-data between nodes: '
    wait_until 30 queue_is_empty
    site resume n3 --level=quick
    expect_text out '^n3 is not resumed: its retest gave hardware'
    expect_text <(reason_of n3) 'between nodes'
    repair
    site resume n3 --level=quick
    expect_status 0
    site history n3
    expect_text out 'will test n3 with partners'
}

test_a_users_drill_between_nodes_drains_nothing_and_costs_one_job() {
    remembering prolog=on
    rm -f "$scratch"/tpv/state/partners-*
    for _ in 1 2; do
        user env TP_VALIDATE_SITE_JOB=n2 srun -N3 --gres=gpu:1 --tp-validate --tp-validate-args=--inject=memory,node=n2 true
        expect_nothing_left
    done
    expect_equal "$(squeue -h -t all -n tp-validate-retest-n2 -o %T)" COMPLETED
}

test_resume_leaves_anothers_drain_alone() {
    begin
    scontrol update NodeName=n1 State=DRAIN Reason='fan replacement'
    site resume n1,n9
    expect_status 1
    expect_text out '^n1 is not resumed: somebody else .*fan replacement'
    expect_text out '^n9 is not resumed: Slurm has no such node'
    expect_equal "$(reason_of n1)" 'fan replacement'
    expect_no_reservation
    user "$TPV_COMMAND" resume n1
    expect_status 2
}

# The stand-ins kill the command just after its Nth call to Slurm.
kill_after_each_call() {
    local call name pid
    begin
    site_adds 'inject = memory,rank=0'
    mkdir bin
    for name in scontrol sinfo srun; do
        printf '%s\n' '#!/bin/sh' "$(command -v $name) \"\$@\"; status=\$?; echo >>$PWD/calls" \
            "[ \$(wc -l <$PWD/calls) != \$(cat $PWD/last) ] || { kill -KILL \$(cat $PWD/pid); sleep 5; }" "exit \$status" >bin/$name
    done
    chmod 755 bin/*
    for call; do
        scontrol delete ReservationName=tp-validate-n1 2>/dev/null || true
        scontrol update NodeName=n1 State=DRAIN Reason='tp-validate: ecc: bad'
        : >calls
        echo "$call" >last
        PATH=$PWD/bin:$PATH "$TPV_COMMAND" resume n1 --config="$scratch/site.conf" &>out &
        pid=$!
        echo $pid >pid
        wait $pid || true
        user srun -w n1 --immediate touch ran
        [[ ! -e ran ]] || fail "killed after call $call, it left the node in service"
    done
    repair
    site resume n1
    expect_equal "$status $(drained)" "0 "
    expect_no_reservation
}

test_a_resume_that_is_killed_leaves_the_node_out() { kill_after_each_call 3 6 4; }
full_a_resume_that_is_killed_anywhere_leaves_the_node_out() { kill_after_each_call {1..11}; }

test_sections_follow_the_jobs_partition() {
    begin prolog=on
    site_adds '[partition all]' 'seed = 7' '[partition other]' 'seed = 8' '[job]' 'report = %j-%n.json'
    user srun -w n2 --gres=gpu:1 --tp-validate true
    expect_equal "$(grep -c ' seed=7 ' "$(node_log n2)")" 2
    expect_json '.seed == 7' "$(last_job)-n2.json"
}

expect_problem() {
    capture "$TPV_COMMAND" doctor
    expect_status 4
    expect_text out "^problem +$1"
}

test_the_doctor_finds_what_would_go_unnoticed() {
    begin prolog=on
    site_adds '[node n[1-2]]' 'expect-gpus = 4'
    SLURMD_NODENAME=n2 capture "$TPV_COMMAND" doctor
    expect_status 0
    expect_text out "expect-gpus += 4 +# $scratch/site.conf:4$"
    expect_text out '^ok +plugin +It loads in Slurm'
    expect_text out '^note +prolog .*PrologFlags=Alloc,DeferBatch'
    capture "$TPV_COMMAND" doctor --format=json
    expect_json '.prolog[] | select(.key == "expect-gpus") | .source == "default"'

    chmod 666 "$scratch/site.conf"
    expect_problem 'config +Others than root can write'
    chmod 644 "$scratch/site.conf"
    site_adds 'timeuot = 5'
    expect_problem 'config .*site.conf:5: .*timeuot'
    begin prolog=yes
    expect_problem "plugin .*'prolog=yes'"
    echo "include $PWD/*.stack" >"$cluster/plugstack.conf"
    expect_problem 'plugin +No plugstack.conf lists it'
    echo 'not a library' >spank_tp_validate.so
    echo "required $PWD/spank_tp_validate.so" >own.stack
    expect_problem 'plugin +It does not load in Slurm'
    plugin_arguments
}

become_root "$@"
stage_plugin
NODES=3 GPUS=2 start_cluster
run_tests
