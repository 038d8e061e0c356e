#!/usr/bin/env bash
# The manual, --help and the completion, against the command that they describe.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/support/pages.bash
source "$TPV_SOURCE/tests/support/pages.bash"

commands() { "$TPV_COMMAND" --choices= | grep -v '^-'; }

page() { sed 's/\\-/-/g' "$TPV_BUILD/man/$1" >page; }

test_the_pages_cover_every_option_rule_and_function() {
    local word
    for word in $("$TPV_COMMAND" --help | sed -n 's/^  --\([a-z-]*\).*/\1/p'); do
        page tp-validate.1
        expect_text page "^\.B[IR]? .*--$word(=|$| )"
        page tp-validate.conf.5
        [[ $word =~ ^(list|help|version)$ ]] || expect_text page "^\.BR? (.* )?$word( |$)"
    done
    for word in $(completions --waive = '') $(completions --threshold = ''); do
        expect_text page "^\.B $word$"
    done
    page libtpvalidate.3
    grep -o 'tpv_[a-z_]*(' "$TPV_SOURCE/lib/tpvalidate.h" | tr -d '(' >functions
    while read -r word; do expect_text page "^\.BR $word \(\)"; done <functions
}

test_the_pages_typeset_without_warnings() {
    command -v man >/dev/null || skip "man is not installed"
    for file in "$TPV_BUILD"/man/*.[1358]; do
        MANWIDTH=120 capture man --warnings=w -l "$file"
        [[ ! -s err ]] || fail "$file has warnings"
        expect_no_text out '@[A-Za-z]+@'
    done
}

# completions WORD...: what Tab offers after these words, split as bash splits them.
completions() {
    # shellcheck source=packaging/completion/tp-validate
    source "$TPV_SOURCE/packaging/completion/tp-validate"
    COMP_WORDS=("$TPV_COMMAND" "$@") COMP_CWORD=$#
    _tp_validate "$TPV_COMMAND" || true
    echo "${COMPREPLY[*]}"
}

expect_completions() {
    [[ $(completions "${@:2}") == "$1" ]] || fail "after ${*:2}: $(completions "${@:2}")"
}

test_completion_offers_options_and_their_values() {
    expect_completions '--verbose --version' --ve
    expect_completions '--level=' --le
    expect_completions 'quick standard deep passive' --level =
    expect_completions 'json junit' --format j
    expect_completions 'collectives,tp-allreduce' --checks = collectives,tp-allr
    expect_completions 'corrupt crash compute' --inject = c
    expect_completions 'straggler' --waive = stra
    expect_completions 'straggler-percent' --threshold = stra
}

test_completion_knows_each_commands_options_and_operands() {
    expect_completions 'history' hi
    expect_completions '--since= --format= --config= --help' history --
    expect_completions 'text json' doctor --format ''
    expect_completions 'html' accept n1 --format = h
    expect_completions '--duration=' resume n1 --du
    expect_completions 'xid xid-returns' findings xi

    printf '#!/bin/sh\necho n7; echo gpu1\n' >sinfo
    printf '#!/bin/sh\necho 1234\n' >squeue
    chmod +x sinfo squeue
    PATH=$PWD:$PATH
    expect_completions 1234 explain ''
    for command in history resume accept; do expect_completions gpu1,n7 $command gpu1,n; done
}

test_help_and_the_page_cover_every_command() {
    local command
    capture "$TPV_COMMAND" --help
    mv out help
    page tp-validate.1
    for command in $(commands); do
        expect_text help "^  $command +[A-Z]"
        expect_text page "^\.B[IR]? $command( |$)"
        capture "$TPV_COMMAND" "$command" --help
        expect_status 0
        expect_text out "^Usage: tp-validate $command"
        expect_text out '^  --config=FILE'
        expect_no_text out '.{81}'
    done
    expect_no_text <(grep -v /tp-validate.conf help) '.{81}'
}

test_links_lead_somewhere() {
    expect_links_work "$TPV_SOURCE"
    mkdir docs
    echo '# A title!' | tee docs/b.md >a.md
    echo '[good](docs/b.md#a-title), [bad](docs/b.md#another)' >>a.md
    ! (expect_links_work .) 2>err || fail "a link to a missing heading passed"
    expect_text err '#another has no heading'
}

# A block that opens with ```sh NAME is taken from examples/NAME.
test_the_guides_quote_the_examples_truly() {
    local name line
    awk '/^```/ { name = $2; next } name && NF { print name, $0 }' "$TPV_SOURCE"/docs/*.md >quoted
    [[ -s quoted ]] || fail "no example is quoted"
    while read -r name line; do
        grep -qF -- "$line" "$TPV_SOURCE/examples/$name" || fail "$name lacks: $line"
    done <quoted
}

run_tests
