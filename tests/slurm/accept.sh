#!/usr/bin/env bash
# tp-validate accept, on four nodes under two leaf switches.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory,tp-allreduce,pairs

accept() { capture "$TPV_COMMAND" accept --config="$scratch/site.conf" "$@"; }
has_no_reservation() { [[ $(scontrol show reservations) == 'No reservations'* ]]; }

test_it_goes_on_without_culprits_and_names_what_it_left_out() {
    begin
    site_adds 'inject = memory,node=n2'
    scontrol update nodename=n4 state=drain reason='new "blue" cables'
    accept 'n[1-4]' --report=rack.json
    expect_status 3
    expect_text err 'testing 3 of 4 nodes, in round 1: n\[1-3\]'
    expect_text err 'testing 2 of 4 nodes, in round 2: n\[1,3\]'
    expect_text <(sed -n 2p out) '^n2 +hardware .*wrong-data$'
    expect_text <(sed -n 3p out) '^n4 +warn .*left-out$'
    expect_equal "$(tail -n 3 out)" $'Accepted: n[1,3]\nLeft out, as out of service: n4\nLeft out, as culprits: n2'
    expect_json '.level == "deep" and .verdict == "hardware" and .coverage.timed_node_pairs == 1' rack.json
    expect_json '[.ranks[] | [.node, .switch]] | unique == [["n1", "left"], ["n3", "right"]]' rack.json
    expect_json 'any(.findings[]; .message == "n4 was left out, since Slurm has it as idle+drain (new \"blue\" cables)")' rack.json
    note_provoked rack.json
    expect_equal "$(drained)" n4
    has_no_reservation
}

test_it_runs_during_a_maintenance_and_refuses_an_unknown_node() {
    begin
    trap 'scontrol delete reservation=repairs' EXIT
    scontrol create reservation=repairs nodes=ALL users=daemon starttime=now duration=60 flags=maint,ignore_jobs
    accept 'n[1-4]' --format=html
    expect_status 0
    expect_text out '<h1>tp-validate: <span class="pass">'
    expect_text out '6 of 6 pairs of nodes timed'
    expect_text err '^Accepted: n\[1-4\]$'
    accept 'n[3-6]'
    expect_status 2
    expect_text err 'Slurm has no node n\[5-6\]'
}

full_a_user_can_accept_nodes_and_a_mistake_of_all_accepts_none() {
    begin
    user "$TPV_COMMAND" accept --config="$scratch/site.conf" n1,n2 --format=csv
    expect_status 0
    expect_equal "$(wc -l <out)" 3
    accept 'n[1-3]' --expect-busbw=900 --checks=collectives --level=quick
    expect_status 1
    expect_text out '^n1 +open '
    expect_text out '^Not accepted: n\[1-3\]$'
    scontrol update nodename=n1 state=drain reason=away
    accept n1
    expect_status 5
}

full_a_node_that_a_prolog_drains_is_left_out() {
    begin prolog=on
    site_adds '[prolog]' 'waive = idle-option' 'inject = memory,node=n3'
    accept 'n[1-4]'
    expect_text out '^Accepted: n\[1-2,4\]$'
    expect_text out 'Left out, as .*: n3$'
}

full_an_interrupted_acceptance_leaves_no_job_and_no_reservation() {
    local command status=0
    begin
    "$TPV_COMMAND" accept --config="$scratch/site.conf" 'n[1-2]' --checks=burn-in --duration=60 >out 2>err &
    command=$!
    wait_until 30 grep -q 'running burn-in' err
    kill -TERM $command
    wait $command || status=$?
    expect_status 5
    has_no_reservation
    expect_nothing_left
}

become_root "$@"
stage_plugin
NODES=4 GPUS=1 TOPOLOGY='SwitchName=left Nodes=n[1-2]
SwitchName=right Nodes=n[3-4]
SwitchName=top Switches=left,right' start_cluster
run_tests
