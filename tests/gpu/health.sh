#!/usr/bin/env bash
# The passive checks on a real, healthy and idle GPU, with nvidia-smi as the witness.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

PASSIVE=xids,gpu-state,infiniband,host-setup

# The first GPU's UUID, bus address and name, in the array `first`.
find_gpu() {
    IFS=, read -ra first < <(nvidia-smi -i 0 --query-gpu=uuid,pci.bus_id,name \
        --format=csv,noheader 2>/dev/null | sed 's/, /,/g') || true
    [[ ${first[0]:-} == GPU-* ]] || skip "there is no GPU"
    export CUDA_VISIBLE_DEVICES=${first[0]}
}

test_a_healthy_gpu_passes_again_and_again() {
    find_gpu
    for _ in {1..5}; do
        validate --checks=$PASSIVE
        expect_status 0
        expect_json '.checks[] | select(.name == "gpu-state") | .status == "pass" and .cases >= 5'
    done
    jq -c '.checks[] | [.name, .status, .cases, .seconds, .detail]' out
}

test_nvml_and_cuda_give_the_gpu_the_same_name() {
    local checks address
    find_gpu
    address=${first[1],,}
    for checks in gpu-state gpu-state,gpu-memory; do
        validate --checks=$checks --level=quick
        expect_status 0
        expect_json ".ranks[0].gpu | .uuid == \"${first[0]}\" and .pci == \"${address: -12}\" and
            .name == \"${first[2]}\""
    done
}

test_a_gpu_that_the_site_expects_and_the_node_lacks_is_hardware() {
    find_gpu
    unset SLURM_JOB_ID
    validate --checks=gpu-state --expect-gpus=$(($(nvidia-smi -L | grep -c ^GPU) + 1))
    expect_status 3
    expect_json '.findings[0].message | test("the site expects")'
}

run_tests
