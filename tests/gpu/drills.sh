#!/usr/bin/env bash
# Each drill names its rank through NCCL, with four ranks on the GPUs that there are.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

# drill OPTION...
drill() {
    nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "no GPU"
    validate --ranks=4 --level=quick --timeout=48 "$@"
    jq -c '[.verdict, .seconds, (.findings[] | .message)]' out
}

expect_culprit() {
    expect_status 3
    expect_json "[.findings[] | select(.verdict == \"hardware\") | .ranks] == [[$1]]"
}

test_1_corrupt() {
    drill --inject=corrupt,rank=2,min-bytes=196K
    expect_culprit 2
    expect_json '.findings[0].message | test("sends wrong data to every partner, from 196 KiB up")'
}

test_2_hang() {
    drill --checks=collectives --inject=hang,rank=1
    expect_culprit 1
}

test_3_crash() {
    drill --checks=collectives --inject=crash,rank=3
    expect_culprit 3
}

test_4_memory() {
    drill --inject=memory,rank=0
    expect_culprit 0
}

test_5_a_clean_run_passes_afterwards() {
    drill
    expect_status 0
    expect_json '.verdict == "pass"'
}

run_tests
