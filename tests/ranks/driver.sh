#!/usr/bin/env bash
# The CUDA back end on a machine where the driver or NCCL is missing, broken or stuck.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

standins=$TPV_BUILD/tests/standins

with_driver() {
    grep -q '^HAVE_NCCL_TRUE=..$' "$TPV_BUILD/config.log" || skip "this build has no CUDA or NCCL"
    LD_LIBRARY_PATH=$standins/cuda/.libs validate --checks=collectives \
        --nvml-library=/nonexistent/libnvidia-ml.so.1 "$@"
}

says() { expect_json "any(.findings[]; .verdict == \"$1\" and (.message | test(\"$2\")) and .remedy != \"\")"; }

test_no_gpu_is_a_launch_mistake() {
    FAKE_CUDA_INIT=100 with_driver
    expect_status 4
    says setup 'cuInit'
}

test_a_driver_that_does_not_start_blames_no_hardware() {
    FAKE_CUDA_INIT=999 with_driver
    expect_status 5
    says untested 'cuInit.*999'
}

test_each_known_refusal_of_cuda_has_its_id() {
    local case
    for case in 34:cuda-setup 802:fabric-not-ready 803:driver-mismatch; do
        FAKE_CUDA_INIT=${case%:*} with_driver
        expect_status 4
        expect_json ".findings[0].id == \"${case#*:}\""
    done
}

# refused CODE LINE...: CUDA does not start, on a machine of which NVML says that.
refused() {
    [[ -e $standins/nvml/.libs/libnvidia-ml.so.1 ]] || skip "the stand-in NVML is not built"
    mkdir -p root
    printf '%s\n' "${@:2}" >scenario
    FAKE_CUDA_INIT=$1 TPV_NVML_SCENARIO=$PWD/scenario with_driver --sysroot="$PWD/root" \
        --nvml-library="$standins/nvml/.libs/libnvidia-ml.so.1"
}

test_the_machines_state_says_why_cuda_does_not_start() {
    refused 100 '* count 3' {1,2}' mig 1 0'
    says setup 'cuInit.*MIG is on without instances on the GPUs at 0000:2a:00.0, 0000:3a:00.0'
    expect_json '.findings[0].remedy | test("-mig 0")'
    refused 100 '* init !9'
    expect_json '.findings[0].id == "driver-absent"'
    CUDA_VISIBLE_DEVICES=5 refused 100
    says setup 'names .5., which is not one of the 1 GPUs'
    refused 999 '* count 2' '1 field.230 1'
    says untested '0000:2a:00.0: .*awaits a reset'
    refused 999 '* fabric 1'
    says untested 'has not joined its NVLink fabric'
    mkdir -p root/sys/module/nvidia
    refused 999
    says untested 'nvidia_uvm is not loaded'
}

test_a_shard_of_a_gpu_gets_passive_checks_only() {
    SLURM_SHARDS_ON_NODE=2 with_driver
    expect_status 5
    expect_json '[.findings[].id] == ["nothing-verified", "gpu-shared"]'
}

test_there_is_a_rank_for_each_visible_gpu() {
    FAKE_CUDA_GPUS=3 with_driver --nccl-library=/nonexistent/libnccl.so.2
    expect_json '[.ranks[].gpu.pci] == ["0000:40:00.0", "0000:41:00.0", "0000:42:00.0"]'
    expect_json '.ranks[1].gpu.uuid == "GPU-11111111-1111-1111-1111-111111111111" and (.shared | not)'
}

test_more_ranks_than_gpus_share_and_the_report_says_so() {
    FAKE_CUDA_GPUS=2 with_driver --ranks=3 --nccl-library=/nonexistent/libnccl.so.2
    expect_json '.shared and [.ranks[].gpu.index] == [0, 1, 0]'
}

test_each_mig_instance_gets_a_rank_of_its_own() {
    CUDA_VISIBLE_DEVICES=MIG-1,MIG-2,MIG-3 with_driver --nccl-library=/nonexistent/libnccl.so.2
    expect_json '[.ranks[].gpu.uuid[:6]] == ["MIG-11", "MIG-12", "MIG-13"]'
    expect_json '[.ranks[].gpu.index] == [0, 1, 2]'
}

test_a_card_older_than_volta_is_named_as_such() {
    FAKE_CUDA_MAJOR=6 with_driver
    expect_status 5
    says untested 'older than compute capability 7.0'
}

test_a_named_nccl_that_is_missing_is_a_launch_mistake() {
    with_driver --nccl-library=/nonexistent/libnccl.so.2
    expect_status 4
    says setup 'NCCL is missing.*/nonexistent'
    expect_json '.checks[0].status == "skip"'
    FAKE_CUDA_INIT=999 with_driver --nccl-library=/nonexistent/libnccl.so.2
    says setup 'NCCL is missing.*/nonexistent'
    says untested 'cuInit.*999'
}

test_a_library_that_is_not_nccl_is_refused() {
    with_driver --nccl-library="$standins/cuda/.libs/libcuda.so.1"
    says setup 'not an NCCL'
}

test_an_old_nccl_is_named_with_its_version() {
    FAKE_NCCL_VERSION=21003 with_driver --nccl-library="$standins/nccl/.libs/libnccl.so.2"
    expect_status 5
    says untested 'NCCL 2.10.3 .*too old'
}

test_a_driver_call_that_never_returns_is_named() {
    FAKE_CUDA_STUCK=cuInit with_driver --timeout=8
    expect_status 5
    says untested 'cuInit'
}

test_a_context_that_never_comes_is_named() {
    FAKE_CUDA_STUCK=cuDevicePrimaryCtxRetain with_driver --timeout=8 --checks=gpu-memory
    expect_status 5
    says untested 'cuDevicePrimaryCtxRetain'
}

run_tests
