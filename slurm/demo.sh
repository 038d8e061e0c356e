#!/usr/bin/env bash
# Builds tp-validate, starts a private two-node Slurm cluster on loopback, and shows one job that
# passes and one that a drill stops. It leaves nothing running, and touches no other Slurm.
#
#   TPV_BUILD    the build folder (default: build/ in the source tree)
#   SLURM_ROOT   a bundle from portable-slurm.sh, for a host without Slurm
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
source=${here%/*}
build=${TPV_BUILD:-$source/build}
[[ ! -e $source/config.status ]] || build=$source # Autoconf then refuses any other folder

heading() { printf '\n== %s\n' "$*"; }

as_root() {
    local settings=(PATH="$PATH" SLURM_ROOT="${SLURM_ROOT:-}" PLUGSTACK="${plugstack:-}"
        EXTRA_CONF="${extra_conf:-}" CPUS=16)
    if ((EUID == 0)); then env "${settings[@]}" "$@"; else sudo env "${settings[@]}" "$@"; fi
}

quietly() {
    "$@" >"$scratch/step.log" 2>&1 && return
    tail -n 30 "$scratch/step.log" >&2
    return 1
}

compile() {
    heading "Building in $build"
    [[ -n ${SLURM_ROOT:-} ]] || "$here/deps.sh" build cluster
    [[ -x $source/configure ]] || quietly autoreconf -i "$source"
    mkdir -p "$build"
    if [[ ! -e $build/Makefile ]]; then
        (cd "$build" && quietly "$source/configure" ${SLURM_ROOT:+--with-slurm="$SLURM_ROOT"})
        sed -n '/will be built with/,$p' "$scratch/step.log"
    fi
    quietly make -C "$build" -j "$(nproc)"
}

clean_up() {
    [[ ! -e $scratch/cluster/.cluster ]] || as_root "$here/cluster.sh" down "$scratch/cluster"
    rm -rf "$scratch" 2>/dev/null || as_root rm -rf "$scratch"
}

# Both nodes are this host, so each gets half of its GPUs.
split_gpus() {
    local half=$((${#gpus[@]} / 2)) IFS=,
    cat >"$scratch/task-prolog" <<SCRIPT
#!/bin/sh
case \$SLURMD_NODENAME in
n1) echo "export CUDA_VISIBLE_DEVICES=${gpus[*]:0:half}" ;;
n2) echo "export CUDA_VISIBLE_DEVICES=${gpus[*]:half:half}" ;;
esac
SCRIPT
    chmod 755 "$scratch/task-prolog"
    extra_conf=TaskProlog=$scratch/task-prolog
    tasks=$((half * 2))
}

choose_backend() {
    mapfile -t gpus < <(nvidia-smi --query-gpu=uuid --format=csv,noheader 2>/dev/null | grep '^GPU-')
    tasks=4 backend=
    if ((${#gpus[@]} == 0)); then
        backend=--backend=host
        echo "There is no GPU here, so the checks run on CPUs, with $backend."
    elif ! compgen -G "$build/kernels/*.fatbin" >/dev/null; then
        backend=--backend=host
        echo "This build has no CUDA back end, so the checks run on CPUs, with $backend."
    else
        echo "The checks run on this host's ${#gpus[@]} GPU(s)."
        ((${#gpus[@]} == 1)) || split_gpus
    fi
}

# run_job OPTIONS: leaves srun's exit status in $status.
run_job() {
    local job=(srun -N2 "-n$tasks" --tp-validate ${1:+"--tp-validate-args=$1"} echo 'the program runs')
    local quoted="--tp-validate-args='$1' "
    echo "\$ srun -N2 -n$tasks --tp-validate ${1:+$quoted}echo 'the program runs'"
    status=0
    "${job[@]}" || status=$?
    echo "srun's exit status is $status."
}

show_logs() {
    local node
    for node in n1 n2; do
        heading "The slurmd log of $node"
        as_root grep "tp-validate: job=$1 " "$scratch/cluster/log/slurmd-$node.log"
    done
}

# Not under TMPDIR: the path holds sockets, and must be short and open to all.
scratch=$(mktemp -d /tmp/tpv-demo.XXXXXX)
trap clean_up EXIT
chmod 755 "$scratch"
compile
"$here/stage.sh" "$build" "$scratch/tpv"
plugstack=$(<"$scratch/tpv/plugstack")

heading "Starting a private cluster of two nodes"
choose_backend
quietly as_root "$here/cluster.sh" up "$scratch/cluster"
unset "${!SLURM_@}" "${!SRUN_@}"
# shellcheck source=/dev/null
source "$scratch/cluster/env.sh"
export NCCL_SOCKET_IFNAME=lo
cd "$scratch"

heading "A healthy job"
run_job "$backend"
healthy=$status
show_logs 1

heading "A drill: rank 1 corrupts what it sends"
run_job "${backend:+$backend }--inject=corrupt,rank=1"
show_logs 2
((healthy == 0 && status != 0))
