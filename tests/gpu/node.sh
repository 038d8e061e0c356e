#!/usr/bin/env bash
# The path of a real node of several GPUs, with real NCCL, on one card: see virtual-node/enter.bash.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/../ranks/findings.bash"
# shellcheck source=tests/gpu/virtual-node/enter.bash
source "$(dirname "$0")/virtual-node/enter.bash"

# on_node GPUS OPTION...
on_node() {
    [[ $(nvidia-smi -L 2>/dev/null | grep -c '^GPU') == 1 ]] || skip "it needs a machine with one GPU"
    command -v cc >/dev/null || skip "cc is not installed"
    enter_virtual_node "$PWD"
    VIRTUAL_GPUS=$1 validate --level=quick "${@:2}"
    jq -c '[.verdict, .seconds, (.findings[] | .message)]' out
}

test_1_eight_healthy_gpus_pass_over_nccls_peer_transport() {
    on_node 8
    expect_pass
    expect_json '.world == 8 and .shared == false and ([.ranks[].gpu.uuid] | unique | length) == 8'
    expect_json '.nccl | .network == "Socket" and .nvls == false and .warnings == [] and
        (.connections | .peer >= 56 and .shared_memory == 0 and .network == 0)'
    expect_json '[.checks[] | select(.name | test("peer-access|custom-ar|collectives|pairs")) | .status] | unique == ["pass"]'
}

test_2_a_gpu_that_corrupts_data() {
    on_node 4 --inject=corrupt,rank=2
    expect_culprits hardware '[[2]]'
}

test_3_a_link_that_corrupts_data() {
    on_node 4 --inject=corrupt,rank=1,peer=3
    expect_culprits hardware '[[1, 3]]'
}

test_3_wrong_data_in_each_group_of_sizes_is_caught() {
    local drill
    on_node 4 --checks=collectives
    expect_json '.checks[0].detail | test("only the largest")'
    for drill in allgather,min-bytes=64K reducescatter,min-bytes=1M alltoall; do
        VIRTUAL_GPUS=4 validate --level=quick --checks=collectives --inject=corrupt,rank=1,once,collective=$drill
        expect_json ".checks[0] | .status == \"fail\" and .metrics.first_wrong.collective == \"${drill%,*}\""
    done
}

test_4_a_hang() {
    on_node 4 --inject=hang,rank=1
    expect_culprits hardware '[[1]]'
}

test_5_a_crash() {
    on_node 4 --inject=crash,rank=3
    expect_culprits hardware '[[3]]'
}

test_6_bad_memory() {
    on_node 4 --inject=memory,rank=0
    expect_culprits hardware '[[0]]'
}

test_7_a_slow_gpu() {
    on_node 4 --checks=pairs --inject=slow,rank=2,delay=0.03
    expect_culprits hardware '[[2]]'
}

test_8_newer_memory_and_fp8_pass_and_their_drills_are_caught() {
    local checks=custom-ar-vmm,moe-exchange,nccl-buffers
    on_node 4 --checks=$checks
    jq -c '.checks[] | [.name, .status, .cases, .seconds, .detail]' out
    expect_pass
    expect_json '[.checks[].cases] == [4, 1, 8]'
    VIRTUAL_GPUS=4 validate --checks=$checks --inject=corrupt,rank=1,once
    expect_json '[.checks[].status] == ["fail", "fail", "fail"]'
}

test_9_the_sweep_has_fp8() {
    on_node 2 --level=standard --checks=collectives
    jq -c '.checks[] | [.cases, .seconds, .detail]' out
    expect_status 0
    expect_json '.checks[0] | .detail == "" and .cases == 135'
}

run_tests
