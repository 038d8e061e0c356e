#!/bin/bash
# The model checks as processes on the host back end.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

MODELS=embedding,moe-linear,moe-experts,moe-ddp
CHECKS=tp-allreduce,tp-allgather,allgather-i64-eager,allgather-i64-lazy,$MODELS,groups

on_host() { validate --backend=host "$@"; }

expect_cases() {
    expect_json "[.checks[] | select(.status == \"pass\") | .cases] == $1"
}

test_the_whole_grid_passes_with_four_ranks() {
    on_host --ranks=4 --checks=$CHECKS
    expect_status 0
    expect_cases '[1, 3, 1, 1, 18, 12, 24, 2, 1]'
}

test_the_embedding_is_summed_by_the_custom_all_reduce_too() {
    on_host --ranks=3 --checks=embedding
    expect_status 0
    expect_json '.checks[0].metrics.custom_allreduce_ranks == 3'
    on_host --ranks=1 --checks=embedding
    expect_status 0
    expect_json '.checks[0] | .metrics.custom_allreduce_ranks == 0 and (.detail | test("skipped"))'
}

test_a_small_world_says_what_it_skips() {
    on_host --ranks=3 --checks=$MODELS
    expect_status 0
    expect_cases '[18, 6, 12, 1]'
    expect_json '[.checks[1:][].detail | test("size 2 skipped: it needs 4 ranks")] | all'
}

test_a_large_odd_world_passes() {
    on_host --ranks=13 --checks=$MODELS
    expect_status 0
    expect_cases '[18, 12, 24, 2]'
}

test_the_deep_level_runs_more_routings() {
    on_host --ranks=4 --level=deep --checks=moe-linear
    expect_status 0
    expect_json '.checks[0] | .cases == 12 and .metrics.stronger_cases == 180'
}

test_the_layout_gives_three_groups() {
    on_host --ranks=12 --checks=groups --tp=2 --pp=3
    expect_status 0
    expect_cases '[3]'
    expect_json '.checks[0].detail == "tp 2, dp 2, pp 3"'
}

test_a_layout_that_does_not_divide_is_refused() {
    on_host --ranks=6 --checks=groups --tp=4
    expect_status 2
    cat out err >both
    expect_text both '4.* 6 ranks|6 ranks.*4'
}

test_a_bad_link_between_stages_fails_groups() {
    on_host --ranks=4 --checks=groups --tp=2 --pp=2 --inject=corrupt,rank=3,collective=sendrecv
    expect_status 3
    expect_json '.checks[0].status == "fail"'
}

test_the_drill_fails_every_check() {
    local check
    for check in ${CHECKS//,/ }; do
        on_host --ranks=4 --checks="$check" --inject=corrupt,rank=2
        expect_status 3
        expect_json '.checks[0].status == "fail"'
    done
}

full_200_seeds_give_no_false_failure() {
    local seed
    for seed in {1..200}; do
        on_host --ranks=$((seed % 8 + 1)) --checks=$CHECKS --seed="$seed"
        expect_status 0
        jq '.checks[].metrics.error_to_limit_ratio // empty' out >>ratios
    done
    echo "largest error, as a share of its limit: $(sort -g ratios | tail -n 1)"
}

run_tests
