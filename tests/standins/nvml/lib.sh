# shellcheck shell=bash
# For scripts that run the command on the stand-in NVML, with ./root in place of the machine.
# shellcheck source=tests/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../lib.sh"

NVML_FOLDER=$TPV_BUILD/tests/standins/nvml/.libs
unset "${!SLURM_@}" "${!CUDA_@}" "${!NCCL_@}"

# scenario LINE...: replaces the scenario, whose form scenario.h gives.
scenario() {
    [[ -e $NVML_FOLDER/libnvidia-ml.so.1 ]] || skip "the stand-in NVML is not built"
    mkdir -p root
    printf '%s\n' "$@" >scenario
    export TPV_NVML_SCENARIO=$PWD/scenario LD_LIBRARY_PATH=$NVML_FOLDER
}

# put FILE LINE...: a file below ./root.
put() {
    mkdir -p "$(dirname "root/$1")"
    printf '%s\n' "${@:2}" >"root/$1"
}

# examine CHECKS OPTION...: links get LINK_WAIT seconds to come up, and by default none.
examine() {
    local thresholds=link-wait-seconds:${LINK_WAIT:-0}${TP_VALIDATE_THRESHOLD:+,$TP_VALIDATE_THRESHOLD}
    TP_VALIDATE_THRESHOLD=$thresholds validate --sysroot="$PWD/root" --checks="$1" "${@:2}"
}

# with_log CHECKS old|fresh MESSAGE...: examines with that kernel log. A fresh record is dated a little
# ahead, and so falls within the run.
with_log() {
    local checks=$1 micros=1000 uptime
    read -r uptime _ </proc/uptime
    [[ $2 == old ]] || micros=$((${uptime%.*} + 120))000000
    shift 2
    put dev/kmsg "${@/#/4,100,$micros,-;}"
    examine "$checks"
}

# plug ADDRESS...: a PCI device, the last address, below those bridges. Leaves its folder in $device.
plug() {
    device=sys/devices/pci0000:00$(printf '/%s' "$@")
    mkdir -p "root/$device" root/sys/bus/pci/devices
    ln -sfn "$PWD/root/$device" "root/sys/bus/pci/devices/${*: -1}"
}

uuid() { printf 'GPU-%08x-0000-0000-0000-000000000000' "$1"; }

# expect VERDICT [REGEX]: the pattern is of a finding's "MESSAGE; REMEDY", or of a pass's detail.
expect() {
    local -A statuses=([pass]=0 [warn]=0 [hardware]=3 [setup]=4 [untested]=5)
    # shellcheck disable=SC2154 # capture sets it
    [[ $status == "${statuses[$1]}" && $(jq --arg verdict "$1" --arg pattern "${2:-}" '
        .verdict == $verdict and
        if $verdict == "pass" then any(.checks[]; .detail | test($pattern))
        else any(.findings[]; .verdict == $verdict and
                 (.message + "; " + .remedy | test($pattern))) end' out) == true ]] ||
        fail "expected $1 with /${2:-}/, and got status $status, from: $(tr '\n' ';' <scenario)"
}

# rule VERDICT REGEX LINE...: what gpu-state makes of that scenario.
rule() {
    scenario "${@:3}"
    examine gpu-state
    expect "$1" "$2"
}
