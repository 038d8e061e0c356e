#!/usr/bin/env bash
# Time to a verdict on a machine with one GPU: whole processes, taken in turn so that all see the same
# machine. All parts but `one` and `shared` run on the virtual node.
#
#   bench/verdict.sh [PART[=RUNS]]...     one, shared, quick, standard, culprits; by default all
#
# It needs `make bench`. TPV_BUILD and TPV_COMMAND are as in tests/lib.sh.
set -euo pipefail

TPV_SOURCE=$(realpath "$(dirname "$0")/..")
build=${TPV_BUILD:-$TPV_SOURCE/build}
command=${TPV_COMMAND:-$build/tp-validate}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck source=tests/gpu/virtual-node/enter.bash
source "$TPV_SOURCE/tests/gpu/virtual-node/enter.bash"

# timed NAME STATUS COMMAND...: any other exit status spoils the benchmark. The pause lets the driver
# scrub the memory that the last run freed, which would otherwise slow this one.
timed() {
    local status=0
    sleep 0.5
    "$build/bench/measure" "$work/$1" "${@:3}" >"$work/output" 2>&1 || status=$?
    ((status == $2)) && return
    cat "$work/output" >&2
    exit 1
}

median() { sort -n "$work/$1" | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'; }

row() {
    sort -n "$work/$1" | awk -v label="$1" -v median="$(median "$1")" '
        { v[NR] = $1; if ($2 > mib) mib = $2 }
        END { printf "%-32s %6.2f s  (%.2f to %.2f, %d runs)  %4d MiB\n", label, median, v[1], v[NR], NR, mib }'
}

# repeated NAME STATUS OPTION...
repeated() {
    for ((i = 0; i < runs; i++)); do timed "$1" "$2" "$command" "${@:3}"; done
    row "$1"
}

# Of the last run. The rest is the start, the end and any retests.
profile() {
    jq -r '.seconds as $all | [.checks[] | select(.seconds > $all / 30)] as $long |
        ($long + [{name: "other checks", seconds: ([.checks[].seconds] - [$long[].seconds] | add)},
                  {name: "the rest", seconds: ($all - ([.checks[].seconds] | add))}])[] |
        "    \(.name) \(.seconds * 100 | round / 100)"' "$work/output"
}

against_bare() {
    timed warm-up 0 "$command" --level=quick --ranks="$1"
    for ((i = 0; i < runs; i++)); do
        timed "bare, $2" 0 "$build/bench/bare" "$1"
        timed "quick, $2" 0 "$command" --level=quick --ranks="$1" --format=json
    done
    row "bare, $2"
    row "quick, $2"
    profile
    awk -v quick="$(median "quick, $2")" -v bare="$(median "bare, $2")" \
        'BEGIN { printf "%-32s %6.2f\n", "quick over bare", quick / bare }'
}

# culprit NAME DRILL RANKS
culprit() {
    repeated "naming $1" 3 --level=quick --format=json --inject="$2"
    jq -e "[.findings[] | select(.verdict == \"hardware\") | .ranks] == [$3]" "$work/output" >/dev/null
}

part_one() { against_bare 1 "1 GPU"; }

part_shared() {
    for ranks in 2 4; do repeated "standard, $ranks ranks on 1 GPU" 0 --level=standard --ranks="$ranks"; done
}

part_quick() { VIRTUAL_GPUS=8 against_bare 8 "8 virtual GPUs"; }

part_standard() {
    for gpus in 4 8; do
        VIRTUAL_GPUS=$gpus repeated "standard, $gpus virtual GPUs" 0 --level=standard --format=json
        profile
    done
}

part_culprits() {
    export VIRTUAL_GPUS=4
    culprit "a GPU" corrupt,rank=2 '[2]'
    culprit "a link" corrupt,rank=1,peer=3 '[1, 3]'
    culprit "a hang" hang,rank=1 '[1]'
}

(($#)) || set -- one=11 shared quick=5 standard culprits
for part in "$@"; do
    (
        [[ $part == *=* ]] && runs=${part#*=} || runs=3
        [[ $part == one* || $part == shared* ]] || enter_virtual_node "$work"
        "part_${part%=*}"
    )
done
