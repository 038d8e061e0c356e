#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, with sudo if need be, and says what is left out.
#
#   deps.sh [build] [cluster] [test] [PACKAGE...]        (by default: build cluster)
#
#   build     compilers, libraries and headers. Only their absence is an error
#   cluster   the programs of a private Slurm cluster
#   test      what the tests use
#
# It starts and enables no daemon, and leaves a Slurm that is already installed as it is.
set -euo pipefail

headers=/usr/local/include/tp-validate-build # where configure looks
export PATH=$PATH:/usr/sbin:/sbin:${CUDA_HOME:-/usr/local/cuda}/bin

note() { echo "deps.sh: $*" >&2; }
has() { command -v "$1" >/dev/null; }
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }
is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }

# Debian starts a daemon as it installs it, unless this file says no.
forbid_daemons() {
    [[ -e /usr/sbin/policy-rc.d ]] && return
    trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee /usr/sbin/policy-rc.d >/dev/null
    as_root chmod 755 /usr/sbin/policy-rc.d
}

apt_install() {
    if [[ -z ${updated:-} ]]; then
        as_root apt-get -qq update || note "apt-get update failed; trying the lists at hand"
        updated=yes
    fi
    forbid_daemons
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -qq install --no-install-recommends --no-remove --no-upgrade "$@" >/dev/null
}

install_packages() {
    local package missing=() new_daemons=() result=0
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    for package in munge slurmd slurmctld; do is_installed $package || new_daemons+=("$package"); done

    note "installing ${missing[*]}"
    apt_install "${missing[@]}" || result=1
    for package in "${new_daemons[@]}"; do
        if is_installed "$package" && has systemctl; then
            as_root systemctl -q disable "$package" 2>/dev/null || true
        fi
    done
    return $result
}

# Debian's packages could replace another Slurm, or be the wrong release for it.
slurm_is_foreign() { has srun && ! is_installed slurm-client; }

has_header() {
    local folder
    for folder in "$(dirname "$(command -v nvcc)")/../include" /usr/local/include /usr/include $headers; do
        [[ -e $folder/$1 ]] && return
    done
    return 1
}

# fetch_header HEADER PACKAGE CONSEQUENCE
fetch_header() {
    local scratch release found=
    has_header "$1" && return
    if has micromamba; then
        note "taking $1 from conda-forge's $2"
        scratch=$(mktemp -d)
        release=$(nvcc --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
        [[ $2 == cuda-* ]] || release=
        micromamba create -q -y --no-deps --override-channels -c conda-forge -r "$scratch" \
            -p "$scratch/env" "$2${release:+=$release}" >/dev/null || true
        found=$(find "$scratch" -name "$1" -type f -print -quit)
        [[ -z $found ]] || as_root install -D -m 644 "$found" "$headers/$1"
        rm -rf "$scratch"
    fi
    [[ -n $found ]] || note "left out: $3, since the toolkit lacks $1 and micromamba did not supply it"
}

for_build() {
    install_packages gcc g++ make autoconf automake libtool pkg-config libc6-dev libjansson-dev libpmix-dev \
        libibverbs-dev
    slurm_is_foreign || install_packages libslurm-dev || note "left out: the plugin, for lack of libslurm-dev"
    if has nvcc; then
        fetch_header nvml.h cuda-nvml-dev "the checks of GPU state"
        fetch_header nccl.h nccl "collectives on GPUs"
    else
        note "left out: the CUDA back end, since no CUDA toolkit (nvcc) is installed"
    fi
}

for_cluster() {
    if slurm_is_foreign; then
        has slurmctld && has slurmd && has munged && return
        note "left out: the private cluster, since the Slurm here lacks slurmctld, slurmd or munged"
    else
        install_packages munge slurmctld slurmd slurm-client slurm-wlm-basic-plugins util-linux ||
            note "left out: the private cluster, for lack of Slurm's packages"
    fi
}

if ! has apt-get; then
    note "this is not Debian or Ubuntu, so nothing is installed; docs/administrators.md lists what is needed"
    exit 0
fi
(($#)) || set -- build cluster
for want; do
    case $want in
    build) for_build ;;
    cluster) for_cluster ;;
    test) install_packages check iproute2 jq procps libopenmpi-dev openmpi-bin || note "left out: some tests" ;;
    *) install_packages "$want" || note "left out: whatever needs $want" ;;
    esac
done
