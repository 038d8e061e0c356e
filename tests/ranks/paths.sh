#!/usr/bin/env bash
# VMM memory, registered buffers, FP8 and the SMs' units, on the host back end.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

test_each_path_passes_and_fails_with_a_planted_fault() {
    local check
    for check in custom-ar-vmm nccl-buffers moe-exchange; do
        rehearse 5 --checks=$check
        expect_pass
        expect_json '.checks[0].status == "pass"'
        rehearse 2 --checks=$check --inject=corrupt,rank=1,once
        expect_status 1
        expect_finding fail 'VMM memory|registered buffer|tokens in FP8'
    done
}

test_a_job_that_keeps_from_vmm_is_not_tested_on_it() {
    NCCL_CUMEM_ENABLE=0 rehearse 2 --checks=custom-ar-vmm,gpu-compute
    expect_pass
    expect_json '.checks[1] | .status == "skip" and (.detail | test("NCCL_CUMEM_ENABLE"))'
}

test_the_drill_of_each_unit_names_its_sm() {
    local unit gives
    while IFS=: read -r unit gives; do
        rehearse 2 --checks=gpu-compute "--inject=compute,rank=1,sm=6,unit=$unit"
        expect_culprits hardware '[[1]]'
        expect_finding hardware "SM 2 computes a wrong $gives\\. "
    done < <(sed -n 's/^UNIT([A-Z0-9_]*, "\(.*\)", "\(.*\)")$/\1:\2/p' "$TPV_SOURCE/lib/common/catalog/units.def")
    rehearse 1 --checks=gpu-compute --inject=compute,rank=0,unit=all
    expect_finding hardware 'SM 0 computes a wrong fp32 product, .*, warp-group product'
    rehearse 1 --inject=memory,rank=0,unit=fp8
    expect_status 2
}

run_tests
