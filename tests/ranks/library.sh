#!/usr/bin/env bash
# Tasks that find each other without Slurm.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

caller=$TPV_BUILD/tests/ranks/caller
brief=(--backend=host --level=quick --checks=tp-allreduce)

test_a_callers_own_launcher_brings_its_tasks_together() {
    timeout 120 "$caller" 2 1 "${brief[@]}" >follower.json &
    capture "$caller" 2 0 "${brief[@]}"
    wait $!
    expect_pass
    expect_json '.bootstrap == "files" and .when == "health" and (.ranks | length) == 2'
    expect_json ".verdict == \"pass\" and .seed == $(jq .seed out) and .ranks == []" follower.json
}

test_a_rank_outside_its_world_is_untested() {
    capture "$caller" 2 2 "${brief[@]}"
    expect_status 5
    expect_json '[.findings[].id] == ["task-number"]'
}

test_a_pmix_that_is_not_there_is_a_mistake_in_the_set_up() {
    # A PMIx_Init that fails leaks a few bytes of its own.
    ASAN_OPTIONS=detect_leaks=0 PMIX_NAMESPACE=gone PMIX_RANK=0 PMIX_SERVER_TMPDIR=$PWD validate "${brief[@]}"
    expect_status 4
    expect_json '[.findings[].id] == ["pmix"]'
}

test_a_callers_decimal_comma_changes_no_threshold() {
    localedef -i de_DE -f UTF-8 ./de_DE.UTF-8 || skip "there is no German locale to build"
    LOCPATH=$PWD LC_ALL=de_DE.UTF-8 capture "$caller" 1 0 "${brief[@]}" --threshold=straggler-percent:2.5
    expect_pass
    expect_json '.site.threshold == "straggler-percent:2.5"'
}

run_tests
