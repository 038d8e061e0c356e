#!/usr/bin/env bash
# The files that the command reads and writes.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

brief=(--backend=host --level=quick --checks=tp-allreduce)

# expect_refusal REGEX OPTION...: with a rank that would hang, so only an early refusal gives 2.
expect_refusal() {
    validate "${brief[@]}" --inject=hang,rank=0 --timeout=10 "${@:2}"
    expect_status 2
    expect_text err "$1"
    [[ ! -s out ]] || fail "a refusal printed a report"
}

test_an_unwritable_report_is_refused_before_the_checks() {
    touch file
    expect_refusal 'missing/r.json: No such file' --report=missing/r.json
    expect_refusal 'Is a directory' --report=.
    expect_refusal 'Not a directory' --report=file/r.json
    expect_refusal 'File name too long' --report="$(printf 'x%.0s' {1..300})"
    expect_refusal '/proc/r.json' --report=/proc/r.json
}

test_a_bad_baseline_is_refused_and_the_old_report_stays() {
    echo old >r.json
    echo '{"schema": 1, "ranks": [' >cut.json
    echo '{"name": "other"}' >other.json
    mkfifo pipe
    expect_refusal 'missing.json: No such file' --baseline=missing.json --report=r.json
    expect_refusal 'cut.json:[0-9]+ is not JSON' --baseline=cut.json --report=r.json
    expect_refusal 'other.json is not a report' --baseline=other.json
    expect_refusal 'pipe is not a file' --baseline=pipe
    [[ $(<r.json) == old ]] || fail "the old report was lost"
}

test_a_report_replaces_the_old_one_whole() {
    mkdir reports
    echo old >'reports/a b%s.json'
    chmod 640 reports/*
    ln reports/* kept
    ln -s 'reports/a b%s.json' latest
    validate "${brief[@]}" --report=latest
    expect_status 0
    cmp out latest
    [[ -L latest && $(<kept) == old ]] || fail "the file was not replaced by a rename"
    [[ $(stat -Lc %a latest) == 640 && $(ls -A reports) == 'a b%s.json' ]] || fail "$(ls -lA reports)"
}

test_a_report_to_a_pipe_leaves_the_pipe() {
    mkfifo pipe
    exec 3<>pipe
    validate "${brief[@]}" --report=pipe
    expect_status 0
    [[ -p pipe ]] || fail "the pipe was replaced"
    timeout 60 head -c "$(wc -c <out)" <&3 | cmp out -
}

test_another_users_link_is_not_followed() {
    ((EUID == 0)) || skip "needs root"
    echo precious >target
    ln -s target r.json
    chown -h nobody r.json
    validate "${brief[@]}" --report=r.json
    [[ $(<target) == precious ]] || fail "the link was followed"
    expect_json '.verdict == "pass"' r.json
}

test_a_bad_configuration_is_refused_with_file_line_and_nearest_word() {
    printf 'seed = 1\r\ntimeuot = 5\r\n' >site.conf
    expect_refusal "site.conf:2: .*'timeuot'.*'timeout'" --config=site.conf
    printf 'seed = 1' | iconv -t UTF-16 >site.conf
    expect_refusal 'save it as UTF-8' --config=site.conf
    head -c 65537 /dev/zero | tr '\0' '#' >site.conf
    expect_refusal 'at most 64 KiB' --config=site.conf
}

test_every_line_of_the_example_configuration_is_valid() {
    sed 's/^#\([a-z]\)/\1/' "$TPV_SOURCE/examples/tp-validate.conf" >site.conf
    validate --config=site.conf "${brief[@]}" --inject=
    expect_status 0
    expect_json '.site["expect-ports"] == "mlx5_0:400,mlx5_1:400"'
}

run_tests
