#!/bin/bash
# The device checks through the command, with ranks as processes on the host back end.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

test_memory_and_compute_run_while_rates_skip() {
    validate --backend=host --ranks=2 \
        --checks=gpu-memory,gpu-compute,compute-rate,host-copy,peer-copy
    expect_status 0
    expect_json '[.checks[].status] == ["pass", "pass", "skip", "skip", "skip"]'
}

test_memory_drill_is_hardware_of_its_rank() {
    validate --backend=host --ranks=3 --checks=gpu-memory --inject=memory,rank=2
    expect_status 3
    expect_json '[.findings[] | [.check, .ranks]] == [["gpu-memory", [2]]]'
}

test_burn_in_runs_for_its_duration() {
    validate --backend=host --ranks=2 --level=deep --checks=burn-in --duration=1
    expect_status 0
    expect_json '.checks[0].status == "pass" and .seconds >= 1'
}

run_tests
