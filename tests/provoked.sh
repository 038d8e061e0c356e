#!/usr/bin/env bash
# After all suites: holds the findings that the tests have brought about against the catalogue.
# TPV_PROVOKED is their list, with an id and a verdict on each line.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/lib.sh"

test_every_finding_of_the_catalogue_was_provoked() {
    ((EUID == 0)) || skip "some findings need root"
    ! grep -Eq '^HAVE_(CUDA|NCCL|NVML|SLURM|PMIX|CHECK)_TRUE=.#' "$TPV_BUILD/config.log" ||
        skip "some findings need headers that this build lacks"
    "$TPV_COMMAND" findings | awk 'NR == FNR { seen[$1]; next } !($1 in seen) { print $1 }' \
        "$TPV_PROVOKED" - >missing
    [[ ! -s missing ]] || fail "no test provokes: $(xargs <missing)"
}

test_no_finding_was_graver_than_the_catalogue_says() {
    [[ -s $TPV_PROVOKED ]] || fail "no finding was noted"
    "$TPV_COMMAND" findings | awk '
        BEGIN { for (n = split("warn untested fail setup hardware", names); n; n--) gravity[names[n]] = n }
        NR == FNR { gravest[$1] = gravity[$2]; next }
        gravity[$2] > gravest[$1]' - "$TPV_PROVOKED" | sort -u >graver
    [[ ! -s graver ]] || fail "graver than listed: $(xargs <graver)"
}

run_tests
