#!/usr/bin/env bash
# tp-validate findings, and the ids, evidence and waivers of real runs.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

drill=(--checks=collectives '--inject=corrupt,rank=1')

test_findings_lists_each_id_once_and_explains_it() {
    capture "$TPV_COMMAND" findings --format=json
    expect_status 0
    expect_json 'map(.id) | length == (unique | length) and all(test("^[a-z]+(-[a-z]+)*$"))'
    expect_json 'all(.meaning, .remedy | test("^\\S.*\\.$"))'
    expect_json 'all(.verdict != "hardware" or .drains) and all(.verdict != "warn" or (.drains | not))'
    jq -r '.[].id' out >ids
    capture "$TPV_COMMAND" findings
    cut -d ' ' -f 1 out | diff ids -

    capture "$TPV_COMMAND" findings Remap_Pending
    expect_status 0
    expect_text out '^Verdict +hardware$'
    expect_text out '^Drains +Yes'
    expect_text out '^Remedy +Reset the GPU'
}

test_findings_shows_the_sites_waivers_whatever_its_format() {
    printf 'waive = ecc\nformat = prometheus\n' >site.conf
    capture "$TPV_COMMAND" findings --config site.conf ecc
    expect_text out '^Waived'
    capture "$TPV_COMMAND" findings ecc --config=site.conf --format json
    expect_json '.id == "ecc" and .waived'
}

test_findings_refuses_bad_usage() {
    local words
    for words in 'ecc xid' --level=quick --format=junit --config=missing --format eccc; do
        # shellcheck disable=SC2086 # several words
        capture "$TPV_COMMAND" findings $words
        expect_status 2
        [[ ! -s out ]] || fail "$words gave output"
    done
    expect_text err "the nearest is 'ecc'"
}

test_a_finding_has_its_id_and_evidence_and_a_report_its_time() {
    TZ=Asia/Tokyo rehearse 4 "${drill[@]}"
    expect_culprits hardware '[[1]]'
    expect_json '.findings[0] | .id == "wrong-data" and .evidence.first_wrong_bytes > 0'
    expect_json '.when == "command" and (now - (.time | fromdate) | fabs < 3600)'
}

test_every_id_can_be_waived_at_once() {
    rehearse 2 --checks=collectives --waive="$("$TPV_COMMAND" findings | cut -d ' ' -f 1 | paste -sd ,)"
    expect_pass
}

test_a_waived_finding_is_a_note_and_others_stand() {
    rehearse 2 --checks=collectives --duration=5 --tp=2 --skip=groups --waive=idle-option
    expect_pass
    expect_json '[.waived[].id] == ["idle-option", "idle-option"]'
    rehearse 2 --checks=gpu-memory --inject=memory,rank=1 --waive=wrong-data
    expect_json '.findings == [] and (.checks[0].detail | test("waived wrong-data"))'
    rehearse 4 "${drill[@]}" --waive=ecc,hang
    expect_culprits hardware '[[1]]'
    capture "$TPV_COMMAND" --backend=host --ranks=4 --level=quick "${drill[@]}" --waive=wrong-data
    expect_status 0
    expect_text out '^Waived +wrong-data: .*rank 1 sends wrong data'
}

test_a_waiver_never_passes_checks_that_did_not_run() {
    NCCL_SOCKET_IFNAME=nosuch rehearse 2 --checks=interfaces,collectives --waive=nccl-interface
    expect_status 5
    expect_json '[.findings[].id] == ["unfinished"]'
}

run_tests
