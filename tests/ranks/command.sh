#!/usr/bin/env bash
# The command outside Slurm, with ranks as processes on the host back end.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

host() { validate --backend=host "$@"; }

test_a_healthy_job_passes_with_any_rank_count() {
    local ranks
    for ranks in 1 3 4; do
        host --ranks=$ranks
        expect_status 0
        expect_json ".verdict == \"pass\" and .findings == [] and (.ranks | length) == $ranks"
        expect_json '.backend == "host" and .bootstrap == "local" and .level == "standard"'
        expect_json '.schema == 1 and .drill == false and all(.ranks[]; .gpu == null)'
        expect_json 'all(.checks[]; .status == "pass" or (.status == "skip" and .detail != ""))'
    done
}

test_the_report_lists_the_checks_of_the_level() {
    host --level=quick
    expect_json '[.checks[].name] | contains(["collectives", "tp-allreduce", "custom-ar-eager"])'
    expect_json 'all(.checks[]; .name != "embedding")'
    expect_json '.checks[] | select(.name == "collectives") | .metrics.sizes | map(.bytes) | max == 1048576'
}

test_each_run_draws_a_seed_unless_given_one() {
    host --checks=collectives --level=quick
    mv out first
    host --checks=collectives --level=quick
    [[ $(jq .seed first) != "$(jq .seed out)" ]] || fail "two runs drew the same seed"
    host --checks=collectives --level=quick --seed=42
    expect_json '.seed == 42'
}

test_the_drill_fails_each_check_that_communicates() {
    local check
    for check in collectives tp-allreduce tp-allgather allgather-i64-eager allgather-i64-lazy \
        custom-ar-eager; do
        host --ranks=2 --checks=$check --inject=corrupt,rank=1
        expect_status 1
        expect_json '.drill and .checks[0].status == "fail"'
    done
}

test_a_rank_that_dies_ends_the_run_and_the_report_is_written() {
    host --ranks=2 --level=quick --inject=crash,rank=0 --report=report.json
    expect_status 1
    expect_json '.verdict == "fail" and any(.findings[]; .message | test("signal 6"))' report.json
}

test_no_exit_status_is_made_up_where_sigchld_is_ignored() {
    capture bash -c 'trap "" CHLD; exec "$@"' - "$TPV_COMMAND" --backend=host --format=json \
        --checks=tp-allreduce --inject=crash,rank=0
    expect_status 1
    expect_no_text out 'status 0'
}

test_a_run_in_which_all_is_skipped_is_no_pass() {
    host --ranks=1 --checks=gpu-state,custom-ar-eager
    expect_status 5
    expect_json '.verdict == "untested" and all(.checks[]; .status == "skip")'
}

test_options_that_do_not_suit_the_job_are_refused() {
    host --tp=3
    expect_status 2
    expect_text err '3.*2 ranks'
    host --inject=corrupt,rank=2
    expect_status 2
    host --report=missing/report.json
    expect_status 2
    expect_text err 'missing/report.json'
}

test_a_drill_that_plants_nothing_says_so() {
    host --checks=collectives --level=quick --inject=corrupt,node=elsewhere
    expect_json '.verdict == "warn" and (.findings[0].message | test("planted nothing"))'
}

test_the_cuda_back_end_never_falls_back_to_the_host() {
    # With a driver, hiding every GPU is a mistake in the launch.
    local wanted=5
    ! nvidia-smi -L 2>/dev/null | grep -q GPU || wanted=4
    CUDA_VISIBLE_DEVICES='' validate --level=quick
    expect_status $wanted
    expect_json '.backend == "cuda" and any(.findings[]; .message | test("driver|CUDA|GPU"))'
}

children_named() { [[ $(pgrep -c -P "$1" '^tpv-rank-[01]$') == 2 ]]; }
all_gone() { ! ps -o stat= -p "$1" | grep -qv Z; }

test_ranks_are_named_and_end_with_the_command() {
    local command ranks
    "$TPV_COMMAND" --backend=host --ranks=2 --inject=hang,rank=1 >out 2>err &
    command=$!
    wait_until 60 children_named $command
    ranks=$(pgrep -d , -P $command)
    kill -KILL $command
    wait_until 60 all_gone "$ranks"
}

run_tests
