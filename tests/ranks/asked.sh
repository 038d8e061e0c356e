#!/usr/bin/env bash
# A pass means that what was asked for was tested.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

host() { validate --backend=host "$@"; }

test_a_burn_in_that_cannot_fit_is_refused() {
    echo 'timeout = 12' >site.conf
    host --config=site.conf --level=deep --duration=1h
    expect_status 2
    expect_text err '3600 s does not fit the timeout of 12 s in the configuration file; add --timeout=3900'
}

test_a_shortened_burn_in_is_no_pass() {
    echo 'duration = 1h' >site.conf
    host --config=site.conf --checks=burn-in --timeout=3
    expect_status 0
    expect_json '.verdict == "warn" and (.findings[0].message | test("only [0-9.]+ s of its 3600 s"))'
}

test_a_layout_is_tested_at_any_level() {
    host --level=quick --ranks=4 --tp=2
    expect_json '.verdict == "pass" and (.checks[] | select(.name == "groups") | .cases > 0)'
    host --level=quick --ranks=4
    expect_json 'all(.checks[]; .name != "groups")'
}

test_an_option_that_no_check_uses_is_warned_of() {
    host --checks=tp-allreduce --tp=2 --duration=1h
    expect_json '.verdict == "warn" and ([.findings[].message[:10]] == ["no group o", "no burn-in"])'
    printf '%s\n' tp=2 duration=1h >site.conf
    host --config=site.conf --checks=tp-allreduce
    expect_json '.verdict == "pass" and (.checks | length == 1)'
}

test_a_gpu_without_a_rank_is_examined() {
    scenario '* count 3' '1 ecc 2' '2 ecc 2'
    CUDA_VISIBLE_DEVICES=$(uuid 0),$(uuid 1) examine gpu-state --ranks=1
    expect hardware "the job's GPU at .*uncorrect"
    expect_json "[.findings[].gpus] == [[\"$(uuid 1)\"]]"
    CUDA_VISIBLE_DEVICES=$(uuid 0) examine gpu-state
    expect pass
}

test_an_xid_of_a_gpu_without_a_rank_counts() {
    local uptime address
    scenario '* count 2'
    examine xids
    address=$(jq -r '.ranks[1].gpu.pci[:-2]' out)
    read -r uptime _ </proc/uptime
    put dev/kmsg "4,100,$((${uptime%.*} + 120))000000,-;NVRM: Xid (PCI:$address): 79, GPU has fallen off the bus."
    examine xids --ranks=1
    expect hardware 'Xid 79'
    expect_json "[.findings[].gpus] == [[\"$(uuid 1)\"]]"
}

run_tests
