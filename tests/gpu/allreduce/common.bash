# shellcheck shell=bash
# The custom all-reduce's tests for either back end. The script that sources this sets BACKEND,
# CALLS and LARGEST, and defines need_backend. docs/allreduce.md has the failures behind them.
# shellcheck source=tests/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../lib.sh"

CHECKS=peer-access,custom-ar-eager,custom-ar-graph

# need_program PATH: in the build folder, as tests are not installed.
need_program() {
    need_backend
    [[ -x $TPV_BUILD/$1 ]] || skip "$1 is not built: run make check bench"
}

# at_once TEST RANKS [CALLS [LARGEST]]: the ranks are threads, and the test must pass.
at_once() {
    need_program tests/gpu/allreduce-test
    capture "$TPV_BUILD/tests/gpu/allreduce-test" "$BACKEND" "$1" "$2" "${3:-$CALLS}" "${4:-$LARGEST}"
    expect_status 0
    cat out
}

as_processes() {
    need_backend
    validate --backend="$BACKEND" "$@"
}

test_a_soak_has_no_wrong_bit() {
    for ranks in 2 3 8; do
        at_once soak $ranks
        expect_no_text out ' 0( |$)'
    done
}

test_the_soak_notices_a_wrong_bit() {
    need_program tests/gpu/allreduce-test
    for soak in corrupt-soak corrupt-endurance; do
        capture "$TPV_BUILD/tests/gpu/allreduce-test" "$BACKEND" $soak 2 1 4096
        expect_status 1
        expect_text err 'wrong elements'
    done
}

test_long_chains_of_calls_have_no_wrong_bit() { at_once endurance 3 "$CALLS" 16384; }

test_back_to_back_calls_with_a_late_rank() { at_once delays 4; }
test_a_producer_directly_before_the_call() { at_once producers 4; }
test_changing_sizes_on_one_connection() { at_once sizes 5 $((CALLS / 3)) 1500000; }
test_replays_with_new_input() { at_once replays 6; }
test_a_first_call_with_a_slow_rank() { at_once reopening 3; }
test_inner_pointers_and_memory_that_cannot_be_shared() { at_once registration 2; }
test_a_late_peer_is_named_with_its_phase() { at_once late-peer 2; }
test_closing_ends_kernels_that_wait_in_a_graph() { at_once closing 3; }

test_every_kind_of_value_equals_the_host_loop() {
    at_once values 2
    at_once values 7
}

test_the_checks_pass_between_processes() {
    as_processes --ranks=3 --checks=$CHECKS
    expect_status 0
    expect_json '[.checks[] | [.status, .cases]] == [["pass", 6], ["pass", 2], ["pass", 24]]'
    expect_json '[.checks[1, 2].metrics | .push_calls, .two_shot_push_calls, .one_shot_calls,
        .two_shot_calls] | min > 0'
}

# A drill that is gone in the retests keeps the diagnosis short.
test_the_drill_fails_every_check() {
    as_processes --ranks=2 --checks=$CHECKS --inject=corrupt,rank=1,once
    expect_status 1
    expect_json '[.checks[].status] == ["fail", "fail", "fail"]'
}

# The largest size comes fourth, so graphs have run by then. The host's sizes are smaller.
test_a_rank_that_dies_among_graphs_ends_the_run() {
    local bytes=6000000
    [[ $BACKEND == cuda ]] || bytes=700000
    as_processes --ranks=2 --checks=custom-ar-graph --inject=crash,rank=1,once,min-bytes=$bytes
    expect_status 1
    expect_json '.seconds < 100 and (.findings | any(.message | test("rank 1 .*signal 6")))'
}

test_the_benchmark_prints_its_figures() {
    need_program bench/allreduce
    capture "$TPV_BUILD/bench/allreduce" --backend="$BACKEND" --json --ranks=2 --bytes=4096 \
        --algorithm=one-shot
    expect_status 0
    expect_json 'map([.ranks, .bytes, .algorithm, .us > 0]) == [[2, 4096, "one-shot", true]]'
}
