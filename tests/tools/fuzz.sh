#!/usr/bin/env bash
# Builds each tests/fuzz/NAME.c with libFuzzer, ASan and UBSan, and runs it.
#
# A target links the option parser and the files on its lines of the form "/* sources: ... */".
# NAME.seeds/ and NAME.dict are used where they exist. A failing input stays in TPV_BUILD/fuzz.
#
#   TPV_FUZZ           the names of the targets to run (default: all)
#   TPV_FUZZ_SECONDS   fuzz each for this long, in place of a fixed number of inputs
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

work=$TPV_BUILD/fuzz
flags=(-std=gnu11 -g -O1 -D_GNU_SOURCE '-DPACKAGE_VERSION="fuzz"' '-DTPV_SYSCONFDIR="/nonexistent"'
    '-DTPV_BINDIR="/nonexistent"' '-DTPV_LOCALSTATEDIR="/nonexistent"' -I"$TPV_SOURCE/lib"
    -I"$TPV_SOURCE" '-fsanitize=address,undefined' -fno-sanitize-recover=all)

need_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' >probe.c
    clang -fsanitize=fuzzer,address probe.c -o probe || skip "clang with libFuzzer is not installed"
}

sources_of() {
    (cd "$TPV_SOURCE" && printf '%s\n' lib/common/{config,catalog}/*.c \
        lib/common/base/{clock,error,host_names,hostlist,node_name,strings,text}.c "tests/fuzz/$1.c")
    (cd "$TPV_SOURCE" && eval "printf '%s\n' $(sed -n 's|^/\* sources: \(.*\) \*/$|\1|p' "tests/fuzz/$1.c" | tr '\n' ' ')")
}

build_target() {
    local file objects=()
    for file in $(sources_of "$1" | sort -u); do
        objects+=("${file//\//-}.o")
        [[ -e ${objects[-1]} ]] ||
            clang "${flags[@]}" -fsanitize=fuzzer-no-link -c "$TPV_SOURCE/$file" -o "${objects[-1]}"
    done
    clang "${flags[@]}" -fsanitize=fuzzer "${objects[@]}" -ljansson -ldl -lm -o "$work/$1"
}

# run_target NAME OPTION...
run_target() {
    local name=$1 stem=$TPV_SOURCE/tests/fuzz/$1 options=("${@:2}")
    mkdir "$name.corpus"
    options+=(-timeout=60 -artifact_prefix="$work/$name-" "$name.corpus")
    [[ ! -d $stem.seeds ]] || options+=("$stem.seeds")
    [[ ! -f $stem.dict ]] || options+=(-dict="$stem.dict")
    "$work/$name" "${options[@]}" >out 2>&1 || fail "$name failed; its input is in $work"
    echo "$name: $(grep '^Done ' out)"
}

fuzz_all() {
    local name
    need_libfuzzer
    mkdir -p "$work"
    for name in ${TPV_FUZZ:-$(basename -s .c "$TPV_SOURCE"/tests/fuzz/*.c)}; do
        build_target "$name"
        run_target "$name" "$@"
    done
}

test_every_parser_survives_its_fuzzer() {
    if [[ -n ${TPV_FUZZ_SECONDS:-} ]]; then
        fuzz_all -max_total_time="$TPV_FUZZ_SECONDS"
    else
        fuzz_all -seed=1 -runs=3000
    fi
}

full_every_parser_survives_two_minutes_of_its_fuzzer() { fuzz_all -max_total_time=120; }

run_tests
