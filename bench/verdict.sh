#!/usr/bin/env bash
# Time to verdict on a real GPU: whole processes, taken in turn so that all see the same machine.
#
#   bench/verdict.sh [RUNS]     after `make bench`; TPV_BUILD and TPV_COMMAND as in tests/lib.sh
set -euo pipefail

runs=${1:-11}
build=${TPV_BUILD:-$(dirname "$0")/../build}
command=${TPV_COMMAND:-$build/tp-validate}
times=$(mktemp -d)
trap 'rm -rf "$times"' EXIT

# timed NAME COMMAND...: a run that does not pass spoils the benchmark. The pause lets the driver
# scrub the memory that the last run freed, which would otherwise slow this one.
timed() {
    sleep 0.5
    local name=$1 began=${EPOCHREALTIME/[.,]/}
    shift
    "$@" >"$times/output" 2>&1 || {
        cat "$times/output" >&2
        exit 1
    }
    echo $((${EPOCHREALTIME/[.,]/} - began)) >>"$times/$name"
}

median() { sort -n "$times/$1" | awk '{ v[NR] = $1 } END { print v[int((NR + 1) / 2)] / 1e6 }'; }

row() {
    sort -n "$times/$1" | awk -v label="$2" -v median="$(median "$1")" '{ v[NR] = $1 / 1e6 }
        END { printf "%-34s %6.3f s  (%.3f to %.3f, %d runs)\n", label, median, v[1], v[NR], NR }'
}

timed warm-up "$command" --level=quick --ranks=1
for ((i = 0; i < runs; i++)); do
    timed bare "$build/bench/bare"
    CUDA_DEVICE_MAX_CONNECTIONS=1 timed tuned "$build/bench/bare"
    timed quick "$command" --level=quick --ranks=1
done
row bare "bare context, NCCL and all-reduce"
row tuned "the same with one hardware queue"
row quick "quick, 1 rank"
awk -v quick="$(median quick)" -v bare="$(median bare)" \
    'BEGIN { printf "%-34s %6.2f\n", "quick over bare", quick / bare }'

for ranks in 2 4; do
    for ((i = 0; i < (runs + 3) / 4; i++)); do
        timed "standard-$ranks" "$command" --level=standard --ranks="$ranks"
    done
    row "standard-$ranks" "standard, $ranks ranks"
done
