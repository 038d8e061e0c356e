# shellcheck shell=bash
# For the tests of the diagnosis.
# shellcheck source=tests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

unset "${!SLURM_@}" "${!NCCL_@}"

# rehearse RANKS OPTION...
rehearse() { validate --backend=host --level=quick --ranks="$1" "${@:2}"; }

# expect_culprits VERDICT RANKS: the verdict, and a list of each such finding's ranks.
expect_culprits() {
    local -A statuses=([warn]=0 [fail]=1 [hardware]=3 [setup]=4)
    expect_status "${statuses[$1]}"
    expect_json "[.findings[] | select(.verdict == \"$1\") | .ranks] | sort == $2"
}

# expect_finding VERDICT REGEX: the pattern is of "MESSAGE. REMEDY".
expect_finding() {
    [[ $(jq --arg verdict "$1" --arg pattern "$2" 'any(.findings[];
        .verdict == $verdict and (.message + ". " + .remedy | test($pattern)))' out) == true ]] ||
        fail "no $1 finding says: $2"
}

expect_pass() {
    expect_status 0
    expect_json '.verdict == "pass"'
}
