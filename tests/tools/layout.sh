#!/usr/bin/env bash
# The layout's rules, and the pages that are made from the catalogue.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

# expect_complaint FILE LINE REGEX
expect_complaint() {
    cp "$1" saved
    echo "$2" >>"$1"
    capture "$TPV_SOURCE/.ci/layout" "$PWD"
    cp saved "$1"
    expect_status 1
    expect_text out "$3"
}

test_lint_refuses_what_breaks_the_layout() {
    [[ -x $TPV_SOURCE/.ci/layout ]] || skip "a tarball has no linters"
    cp -r "$TPV_SOURCE"/{lib,cmd,plugin,kernels} .
    capture "$TPV_SOURCE/.ci/layout" "$PWD"
    expect_status 0
    expect_complaint lib/common/base/text.c '#include "common/model/report.h"' 'text.c.*wrong way'
    expect_complaint lib/leader/run/lead.c '#include "rank/runner.h"' 'lead.c.*wrong way'
    expect_complaint lib/leader/diagnose/retest.c '#include "leader/control/hub.h"' 'retest.c.*wrong way'
    expect_complaint lib/rank/device/device.c '#include "rank/checks/run.h"' 'device.c.*wrong way'
    expect_complaint lib/rank/main.c '#include "tests/support/threads.h"' 'main.c.*wrong way'
    expect_complaint plugin/gate.c '#include "common/model/json.h"' 'gate.c.*wrong way'
    expect_complaint cmd/main.c '#include "common/config/config.h"' 'only through tpvalidate.h'
    expect_complaint lib/rank/checks/run.c 'TPV_BACKEND_HOST' 'no check sees'
    expect_complaint lib/rank/main.c 'json_object_get(a, "b")' 'main.c.*unpack JSON strictly'
    expect_complaint lib/rank/main.c 'getenv("NCCL_ALGO")' 'main.c.*ask rank/health/nccl_conf.h'
    expect_complaint cmd/main.c 'struct tpv_report {' 'tpv_report .*two meanings'
}

test_the_command_has_no_copy_of_the_librarys_handles() {
    local program=$TPV_BUILD/.libs/tp-validate
    [[ -f $program ]] || skip "the command is not in a build tree"
    nm "$program" >symbols
    expect_text symbols ' U tpv_config_parse'
    expect_no_text symbols ' [Tt] tpv_(config|report)_'
}

test_the_manuals_table_is_the_catalogue() {
    for page in docs/{findings,thresholds}.md; do
        make -s -C "$TPV_BUILD" "$page.new"
        diff "$TPV_SOURCE/$page" "$TPV_BUILD/$page.new" || fail "run make update-docs"
    done
    # shellcheck disable=SC2016 # Markdown
    diff <("$TPV_COMMAND" findings | cut -d ' ' -f 1) \
        <(sed -n 's/^| `\([a-z-]*\)` | `.*/\1/p' "$TPV_SOURCE/docs/findings.md")
}

run_tests
