#!/bin/bash
# The model checks on a real GPU, which the ranks share if they must.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

CHECKS=tp-allreduce,tp-allgather,allgather-i64-eager,allgather-i64-lazy
CHECKS+=,embedding,moe-linear,moe-experts,moe-ddp,groups

on_gpu() {
    nvidia-smi -L >/dev/null 2>&1 || skip "no GPU"
    validate "$@"
}

# expect_grid CASES: every check passed with these counts. Prints the times.
expect_grid() {
    expect_status 0
    expect_json '.backend == "cuda"'
    expect_json "[.checks[] | select(.status == \"pass\") | .cases] == $1"
    jq -r '"\(.seconds) s:", (.checks[] | "  \(.name) \(.seconds) s \(.metrics | tojson)")' out
}

test_the_grid_passes_with_two_ranks() {
    on_gpu --ranks=2 --checks=$CHECKS --pp=2
    expect_grid '[1, 3, 1, 1, 18, 6, 12, 1, 1]'
}

test_the_whole_grid_passes_with_four_ranks() {
    on_gpu --ranks=4 --checks=$CHECKS --tp=2 --pp=2
    expect_grid '[1, 3, 1, 1, 18, 12, 24, 2, 2]'
}

# A drill that is gone in the retests keeps the diagnosis short.
test_the_drill_fails_every_check() {
    on_gpu --ranks=2 --checks=$CHECKS --inject=corrupt,rank=1,once
    expect_status 1
    expect_json '[.checks[].status] == [range(9) | "fail"]'
}

full_10_seeds_give_no_false_failure() {
    local seed
    for seed in {1..10}; do
        on_gpu --ranks=$((seed % 5 + 1)) --checks=$CHECKS --seed="$seed"
        expect_status 0
        jq -c '[.seed, (.ranks | length), .seconds,
            ([.checks[].metrics.error_to_limit_ratio] | max)]' out
    done
}

run_tests
