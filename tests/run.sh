#!/usr/bin/env bash
# Installs what is missing, builds out of tree, and runs the tests.
#
#   tests/run.sh [--full] [SUITE...]
#
# Suites: unit, sanitizers, minimal, ranks, tools, slurm and gpu; by default all. A test that lacks
# its hardware or root is skipped, and says so. --full adds the soaks, the large runs and the suite arm.
set -euo pipefail

source=$(cd "$(dirname "$0")/.." && pwd)
jobs=$(nproc)
suites=()
for word in "$@"; do
    case $word in
    --full) export TPV_FULL=1 ;;
    unit | sanitizers | minimal | ranks | tools | slurm | gpu | arm) suites+=("$word") ;;
    *)
        sed -n '4,7s/^# \{0,1\}//p' "$0" >&2
        exit 2
        ;;
    esac
done
whole=$((${#suites[@]} == 0))
if ((whole)) && [[ -n ${TPV_FULL:-} ]]; then
    suites=(unit ranks tools slurm gpu sanitizers minimal arm)
elif ((whole)); then
    suites=(unit ranks tools together gpu)
fi

export TPV_BUILD=${TPV_BUILD:-$source/build}
results=$(mktemp)
TPV_PROVOKED=$(mktemp)
export TPV_PROVOKED
trap 'rm -f "$results" "$TPV_PROVOKED"' EXIT

# quietly LOG COMMAND...: shows the output only of a command that fails.
quietly() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 || {
        tail -n 60 "$log" >&2
        echo "tests/run.sh: failed: $*; see $log" >&2
        exit 1
    }
}

# build FOLDER OPTION...
build() {
    local folder=$1
    shift
    echo "== building in $folder"
    mkdir -p "$folder"
    [[ -e $folder/Makefile ]] ||
        (cd "$folder" && quietly configure.out "$tree/configure" --enable-werror ${TPV_HOST:+"--host=$TPV_HOST"} "$@")
    # One after the other: check starts a make of its own, which would race for the same libraries.
    quietly "$folder/make.out" make -C "$folder" -j"$(nproc)" bench
    quietly "$folder/make.out" make -C "$folder" -j"$(nproc)" check TESTS=
}

record() { tee -a "$results"; }

# unit_tests FOLDER LABEL: turns libcheck's line for each test into ours.
unit_tests() {
    local log status=0
    echo "== unit tests$2"
    find "$1/tests" -name '*.log' -delete
    CK_VERBOSITY=verbose make -C "$1" -j"$jobs" check >"$1/check.out" 2>&1 || status=$?
    for log in "$1"/tests/unit/*/*.log; do
        awk -F: '$3 == "P" { print "ok " $5 ":" $6 }' "$log" >>"$results"
        awk -F: '$3 == "F" || $3 == "E" { print "FAIL " $0 }' "$log" | record
        echo "$(basename "$log" .log): $(grep -m 1 '%: Checks:' "$log" || tail -n 1 "$log")"
    done
    ((status == 0)) || { tail -n 40 "$1/check.out" && echo "FAIL make check in $1" | record; }
}

# scripts SCRIPT...
scripts() {
    local script status
    for script in "$@"; do
        [[ -x $script ]] || continue
        echo "== ${script#"$source/"}${label:-}"
        status=0
        "$script" 2>&1 </dev/null | record || status=$?
        ((status == 0 || status == 77)) || echo "FAIL ${script#"$source/"}: status $status" | record
    done
}

suite_unit() { unit_tests "$TPV_BUILD" ""; }

# These tests mostly wait, so they go in two lanes. The second's leave /run/tp-validate alone.
suite_slurm() {
    local script first=() second=() lane
    for script in "$source"/tests/slurm/*.sh; do
        case ${script##*/} in
        accept.sh | after.sh | bootstrap.sh | disturbed.sh | examples.sh | explain.sh | fleet.sh | jobs.sh | spares.sh)
            second+=("$script")
            ;;
        *) first+=("$script") ;;
        esac
    done
    TPV_SECOND_LANE=1 scripts "${second[@]}" >"$TPV_BUILD/second-lane.out" &
    lane=$!
    [[ -z ${TPV_FULL:-} ]] || wait $lane
    scripts "${first[@]}"
    [[ -n ${TPV_FULL:-} ]] || wait $lane
    cat "$TPV_BUILD/second-lane.out"
}

build_sanitizers() { build "$TPV_BUILD/sanitizers" --enable-sanitizers --without-cuda; }

# As on a machine with nothing from NVIDIA or Slurm.
build_minimal() { build "$TPV_BUILD/minimal" --without-{cuda,nvml,pmix,slurm,verbs} CFLAGS=-O1; }

suite_sanitizers() {
    local folder=$TPV_BUILD/sanitizers label=" (ASan and UBSan)"
    build_sanitizers
    if [[ -n ${TPV_FULL:-} ]]; then
        unit_tests "$folder" "$label"
        TPV_FULL='' TPV_BUILD=$folder scripts "$source"/tests/ranks/*.sh
    else
        TPV_ROW=6 unit_tests "$folder" "$label" # the one row of the simulation with every kind of fault
        TPV_BUILD=$folder scripts "$source/tests/ranks/command.sh"
    fi
}

suite_minimal() {
    local folder=$TPV_BUILD/minimal label=" (without CUDA, NVML, PMIx, Slurm and verbs)"
    build_minimal
    TPV_FULL='' TPV_BUILD=$folder scripts "$source/tests/ranks/command.sh"
}

# A run of this script of its own, in which the compiler builds for aarch64.
suite_arm() {
    local status=0
    [[ $(uname -m) != aarch64 ]] || return 0
    "$source/slurm/deps.sh" gcc-aarch64-linux-gnu libc6-dev-arm64-cross mmdebstrap qemu-user-static
    TPV_FULL='' TPV_BUILD=$TPV_BUILD/arm "$source/tests/support/arm.sh" "$source/tests/run.sh" unit ranks |
        sed -u 's/^== .*/& (aarch64)/; s/^[0-9]* passed, .*/on aarch64, &/' | record || status=$?
    ((status == 0 || status == 77)) || echo "FAIL aarch64: status $status" | record
}

# The Slurm tests leave a core idle, which the suites of the other two builds take.
suite_together() {
    local lane status=0
    wait
    (
        jobs=1
        suite_sanitizers
        suite_minimal
    ) >"$TPV_BUILD/other-builds.out" 2>&1 &
    lane=$!
    suite_slurm
    wait $lane || status=$?
    cat "$TPV_BUILD/other-builds.out"
    ((status == 0)) || echo "FAIL the other builds: status $status" | record
}

"$source/slurm/deps.sh" build cluster test \
    spin clang libclang-rt-dev prometheus python3-jsonschema libxml2-utils man-db procps busybox-static \
    ${TPV_FULL:+nftables qemu-system-x86 cpio kmod ibverbs-providers build-essential debhelper rpm locales slurmdbd mariadb-server}
[[ -x $source/configure ]] || (cd "$source" && quietly "$results" autoreconf -i)
: >"$results"

# Autoconf builds nothing out of a tree that has been configured in place, so take a copy of that.
tree=$source
if [[ -e $source/config.status ]]; then
    tree=$TPV_BUILD/source
    mkdir -p "$TPV_BUILD"
    quietly "$TPV_BUILD/copy.out" make -C "$source" distdir distdir="$tree"
fi
build "$TPV_BUILD"
sed -n '/will be built with:/,$p' "$TPV_BUILD/configure.out" 2>/dev/null || true

# The other two builds use the time in which tests wait. If one fails, its suite builds again and says so.
((!whole)) || (renice -n 19 -p $BASHPID && build_sanitizers && build_minimal) &>/dev/null &

for suite in "${suites[@]}"; do
    case $suite in
    unit | slurm | together | arm) "suite_$suite" ;;
    sanitizers | minimal)
        wait
        "suite_$suite"
        ;;
    *) scripts "$source/tests/$suite"/*.sh ;;
    esac
done
((!whole)) || scripts "$source/tests/provoked.sh"

count() { grep -c "^$1 " "$results" || true; }
grep '^FAIL ' "$results" || true
echo "$(count ok) passed, $(count FAIL) failed, $(count skip) skipped"
(($(count FAIL) == 0))
