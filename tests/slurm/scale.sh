#!/usr/bin/env bash
# 32 slurmd daemons on one machine.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

full_32_nodes_pass() {
    begin
    site_says backend=host
    user srun -N32 --tp-validate=quick true
    expect_status 0
    expect_summary err 'verdict=(pass|warn) .*ranks=32'
    expect_logged 'verdict=(pass|warn)' n{1..32}
}

full_the_culprit_among_32_nodes_is_named() {
    begin
    user srun -N32 --tp-validate --tp-validate-args='--inject=corrupt,node=n23 --format=json'
    expect_status 3
    expect_json '[.findings[] | select(.verdict == "hardware") | .nodes[]] == ["n23"]'
    expect_logged verdict=hardware n{1..32}
    expect_nothing_left
}

[[ -n ${TPV_FULL:-} ]] || skip "32 nodes run only with --full"
become_root "$@"
stage_plugin
NODES=32 start_cluster
run_tests
