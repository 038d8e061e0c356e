#!/bin/bash
# The memory, compute and copy checks, and burn-in, on a real GPU.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need_gpu() { nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "no GPU"; }

# expect_check NAME FILTER: the filter is true of that check's entry, which the log then shows.
expect_check() {
    jq -c ".checks[] | select(.name == \"$1\")" out
    expect_json ".checks[] | select(.name == \"$1\") | $2"
}

expect_clean() {
    expect_status 0
    expect_json '.verdict == "pass" and .findings == []'
}

test_memory_and_every_sm_are_covered() {
    need_gpu
    validate --ranks=1 --checks=gpu-memory,gpu-compute
    expect_clean
    expect_check gpu-memory '.status == "pass" and .metrics.coverage_percent >= 95'
    expect_check gpu-compute '.status == "pass" and .cases >= 2 and .metrics.tested_sms > 0'
}

test_memory_drill_is_caught() {
    need_gpu
    validate --ranks=2 --checks=gpu-memory --inject=memory,rank=1
    expect_status 3
    expect_json '.findings | length == 1'
    expect_json '.findings[0] | .check == "gpu-memory" and .ranks == [1] and (.gpus | length) == 1'
    expect_json '.findings[0].message | test("first bad address 0x")'
}

test_the_drill_of_each_unit_that_the_gpu_has_is_caught() {
    need_gpu
    validate --ranks=1 --checks=gpu-compute --inject=compute,rank=0,sm=5,unit=all
    jq -c '.findings[].message' out
    expect_status 3
    expect_json '(.findings | length) == 1 and (.findings[0].message | test("SM 5 computes"))'
    expect_json '(.findings[0].message | split(", ") | length) == .checks[0].cases'
}

test_newer_memory_and_fp8_pass_with_one_rank_and_with_two() {
    need_gpu
    for ranks in 1 2; do
        validate --ranks=$ranks --checks=custom-ar-vmm,moe-exchange,nccl-buffers,multicast
        jq -c '.checks[] | [.name, .status, .cases, .seconds, .detail]' out
        expect_clean
        expect_check moe-exchange '.status == "pass"'
    done
    expect_check custom-ar-vmm '.status == "pass"'
}

test_rates_are_measured_with_two_ranks() {
    need_gpu
    validate --ranks=2 --checks=gpu-memory,compute-rate,host-copy,peer-copy
    expect_status 0
    expect_check gpu-memory '.metrics.coverage_percent >= 95'
    expect_check compute-rate '.metrics.matmul_tflops > 0 or (.detail | test("cublas"; "i"))'
    expect_check host-copy '.metrics | .host_to_device_gbps > 0 and .device_to_host_gbps > 0'
    expect_check peer-copy '.cases > 0 or (.detail | test("without peer access"))'
}

test_short_burn_in_passes() {
    need_gpu
    validate --ranks=2 --level=deep --checks=burn-in --duration=3
    expect_clean
    expect_check burn-in '.status == "pass" and .cases > 0'
}

full_thirty_quick_runs_have_no_finding() {
    need_gpu
    for _ in {1..30}; do
        validate --level=quick
        expect_clean
        jq -c '[.seconds, (.checks[] | select(.name == "gpu-memory") | .metrics)]' out
    done
}

full_deep_runs_for_a_minute() {
    need_gpu
    validate --level=deep --duration=60
    expect_clean
    expect_check burn-in '.metrics.burn_seconds >= 59 and .cases >= 8'
}

run_tests
