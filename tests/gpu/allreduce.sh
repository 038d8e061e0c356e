#!/usr/bin/env bash
# The custom all-reduce on a real GPU.
# shellcheck source=tests/gpu/allreduce/common.bash
. "$(dirname "$0")/allreduce/common.bash"

BACKEND=cuda CALLS=10000 LARGEST=9437184

need_backend() {
    local gpus
    gpus=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU') || skip "no GPU"
    ((gpus > 1)) || return 0
    validate --checks=peer-access
    [[ $(jq -r '.checks[0].status' out) != skip ]] || skip "the GPUs have no peer access"
}

full_a_million_calls_have_no_wrong_bit() {
    for ranks in 2 3 4 5 6 7 8; do
        at_once soak $ranks 150000
    done
}

full_a_hundred_million_calls_have_no_wrong_bit() {
    local share
    for share in 2:60 3:10 4:18 5:2 6:2 7:2 8:6; do
        at_once endurance "${share%:*}" "${share#*:}000000" 32768
    done
}

# The tool runs a process's kernels one at a time, so the ranks have to be processes.
test_memcheck_finds_nothing() {
    need_backend
    command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not installed"
    capture compute-sanitizer --target-processes=all --log-file=memcheck --error-exitcode=99 \
        "$TPV_COMMAND" --ranks=3 --checks=peer-access,custom-ar-eager
    cat memcheck
    expect_status 0
    expect_text memcheck 'ERROR SUMMARY: 0 errors'
}

# A protocol that the job forces is the one that gets verified.
test_nccl_runs_under_the_settings_of_the_job() {
    NCCL_PROTO=Simple as_processes --ranks=2 --checks=custom-ar-graph
    expect_status 0
    NCCL_PROTO=no-such-protocol as_processes --ranks=2 --checks=custom-ar-graph
    expect_status 4
}

run_tests
