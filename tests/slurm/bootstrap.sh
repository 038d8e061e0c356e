#!/usr/bin/env bash
# The command under srun --mpi=pmix, without the plugin: tasks that are late, absent or lost.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

become_root "$@"
stage_plugin
NODES=3 PORT=${PORT:-19000} start_cluster
need_pmix

# step PRELUDE OPTION...: two tasks on each node, which first run the shell code in PRELUDE.
step() {
    begin
    hook "$1"
    user srun --mpi=pmix -N3 -n6 --ntasks-per-node=2 "$TPV_COMMAND" --backend=host \
        --checks=tp-allreduce --format=json "${@:2}"
    [[ $status == 2 || $(jq -s length out) == 1 ]] || fail "there is not exactly one report"
}

# shellcheck disable=SC2016 # for each task's shell
rank='$SLURM_PROCID'

test_tasks_form_one_world_even_when_the_leader_is_late() {
    step "[ $rank != 0 ] || sleep 1"
    expect_status 0
    expect_json '.bootstrap == "pmix" and [.ranks[].node] == ["n1", "n1", "n2", "n2", "n3", "n3"]'
}

test_ranks_that_never_arrive_are_named_with_their_node() {
    step "[ $rank -lt 4 ] || exit 0" --timeout=12
    expect_status 1
    expect_json '.findings[0] | .check == "bootstrap" and .ranks == [4, 5] and .nodes == ["n3"]'
}

test_the_last_rank_reports_a_leader_that_never_arrives() {
    step "[ $rank != 0 ] || exit 0" --timeout=9 --report=report.json
    expect_status 1
    expect_json '.findings[0] | .check == "bootstrap" and .ranks == [0] and .nodes == ["n1"]' report.json
}

# A task's shell kills the command once its rank has begun the drill's hang.
killed_in_mid_run() {
    step "[ $rank != $1 ] || (for _ in \$(seq 600); do
            sleep 0.1; [ \$(pgrep -c -P \$\$ tpv-rank) = 0 ] || break; done; sleep 2; kill -9 \$\$) &" \
        --inject=hang,rank=1,once
    expect_json ".verdict == \"fail\" and any(.findings[]; .ranks == [$1])"
    expect_nothing_left
}

test_a_task_that_is_killed_is_named() { killed_in_mid_run 3; }
test_the_last_rank_reports_a_leader_that_is_killed() { killed_in_mid_run 0; }

test_an_interface_that_does_not_exist_is_a_launch_mistake() {
    step : --interface=nonesuch0
    expect_status 4
    expect_json '.findings[0].message | test("n1 has no interface .nonesuch0")'
}

test_every_task_hears_of_a_refusal() {
    step : --report=/nonexistent/report.json
    expect_status 2
    expect_no_text err 'exit code [^2]'
    step : --tp=4
    expect_status 2
    expect_text err '4.*does not divide the 6 ranks'
}

run_tests
