# shellcheck shell=bash
# Shared by the script tests. A script defines functions named test_*, then calls run_tests.
# Each runs in a subshell of its own, inside an empty folder, and stops at its first failure.
#
#   TPV_BUILD    the build folder (default: build/ in the source tree)
#   TPV_COMMAND  the command under test (default: the one in TPV_BUILD)
#   TPV_FULL=1   also runs the functions named full_*
#   TPV_ONLY     a pattern: runs only the tests whose names match it

TPV_SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TPV_BUILD=${TPV_BUILD:-$TPV_SOURCE/build}
TPV_COMMAND=${TPV_COMMAND:-$TPV_BUILD/tp-validate}
export TPV_SOURCE TPV_BUILD TPV_COMMAND

fail() {
    echo "$*" >&2
    exit 1
}

skip() {
    echo "$*" >&2
    exit 77
}

# A rank behind a launcher has libraries preloaded too.
need_preloading() { [[ $(ldd "$TPV_BUILD/.libs/libtpvalidate.so") != *libasan* ]] || skip "ASan must be loaded first"; }

# need_native REASON: for what tests/support/arm.sh cannot emulate.
need_native() { [[ -z ${TPV_HOST:-} ]] || skip "$*"; }

# With pages of 64 KiB, QEMU refuses system calls on the memory behind the loader's data.
emulate_small_pages() { unset QEMU_PAGESIZE; }

# note_provoked FILE...: adds the id and verdict of each finding in these reports and logs to the
# list that tests/provoked.sh reads.
note_provoked() {
    [[ -z ${TPV_PROVOKED:-} ]] || awk -F '"' '
        $2 == "id" { id = $4; at = FNR }
        $2 == "check" && FNR == at + 1 { getline; print id, $4 }
        /^(.*: )?tp-validate: job=[^ ]* finding=/ && match($0, / id=[a-z-]+ /) {
            id = substr($0, RSTART + 4, RLENGTH - 5)
            match($0, /finding=[a-z]+/)
            print id, substr($0, RSTART + 8, RLENGTH - 8)
        }' "$@" >>"$TPV_PROVOKED" || true
}

# capture COMMAND...: leaves its output in ./out and ./err, and its exit status in $status.
capture() {
    status=0
    timeout -k 5 "${TPV_TEST_TIMEOUT:-300}" "$@" >out 2>err || status=$?
    note_provoked out err
}

# validate OPTION...: runs the command, which leaves the JSON report in ./out.
validate() { capture "$TPV_COMMAND" --format=json "$@"; }

# expect_status STATUS: of the last captured command.
expect_status() {
    [[ $status == "$*" ]] || fail "exit status $status, expected $*"
}

# expect_json FILTER [FILE]: the jq filter is true of the report.
expect_json() {
    [[ $(jq "$1" "${2:-out}") == true ]] || fail "not true of ${2:-out}: $1"
}

# expect_text FILE REGEX, expect_no_text FILE REGEX
expect_text() { grep -Eq -- "$2" "$1" || fail "$1 lacks: $2"; }
expect_no_text() { ! grep -Eq -- "$2" "$1" || fail "$1 holds: $2"; }

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.05
    done
}

show_evidence() {
    local file
    for file in log out err job.err; do
        [[ -s $1/$file ]] || continue
        echo "    --- $file"
        { jq -c '{verdict, findings}' "$1/$file" 2>/dev/null || tail -n 30 "$1/$file"; } |
            cut -c 1-2000 | sed 's/^/    /'
    done
}

# Prints "ok NAME", "FAIL NAME" or "skip NAME: REASON" for each test. Returns 77 if all skipped.
run_tests() {
    local name folder result began passed=0 failed=0
    for name in $(compgen -A function test_) $([[ -z ${TPV_FULL:-} ]] || compgen -A function full_); do
        [[ $name =~ ${TPV_ONLY:-.} ]] || continue
        folder=$(mktemp -d)
        chmod 755 "$folder"
        began=$SECONDS
        set +e
        (
            set -euo pipefail
            cd "$folder"
            "$name"
        ) >"$folder/log" 2>&1 </dev/null
        result=$?
        if ((result == 0)); then
            echo "ok $name ($((SECONDS - began)) s)"
            [[ -z ${TPV_VERBOSE:-} ]] || sed 's/^/    /' "$folder/log"
            passed=$((passed + 1))
        elif ((result == 77)); then
            echo "skip $name: $(tail -n 1 "$folder/log")"
        else
            echo "FAIL $name"
            show_evidence "$folder"
            failed=$((failed + 1))
        fi
        rm -rf "$folder"
    done
    ((failed == 0)) || return 1
    ((passed > 0)) || return 77
}
