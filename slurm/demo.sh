#!/usr/bin/env bash
# Builds tp-validate, starts a private Slurm cluster of three nodes on loopback, and shows a job that
# passes, a bad node that a spare replaces, and a dead job explained. It leaves nothing running, and
# touches no other Slurm.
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
        EXTRA_CONF="${extra_conf:-}" NODES=3 CPUS=16)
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

# All nodes are this host, so each gets a third of its GPUs.
split_gpus() {
    local each=$((${#gpus[@]} / 3)) node IFS=,
    echo '#!/bin/sh' >"$scratch/task-prolog"
    for node in 0 1 2; do
        echo "[ \$SLURMD_NODENAME != n$((node + 1)) ] || echo export CUDA_VISIBLE_DEVICES=${gpus[*]:node*each:each}"
    done >>"$scratch/task-prolog"
    chmod 755 "$scratch/task-prolog"
    extra_conf=TaskProlog=$scratch/task-prolog
    tasks=$each
}

choose_backend() {
    mapfile -t gpus < <(nvidia-smi --query-gpu=uuid --format=csv,noheader 2>/dev/null | grep '^GPU-')
    tasks=1 backend=cuda
    if ((${#gpus[@]} == 0)); then
        backend=host
        echo "There is no GPU here, so the checks run on CPUs, with backend = host."
    elif ! compgen -G "$build/kernels/*.fatbin" >/dev/null; then
        backend=host
        echo "This build has no CUDA back end, so the checks run on CPUs, with backend = host."
    else
        echo "The checks run on this host's ${#gpus[@]} GPU(s)."
        ((${#gpus[@]} < 3)) || split_gpus
    fi
}

# show STATUS COMMAND: runs it as typed. The demo fails unless it ends with that status.
show() {
    local status=0
    echo "\$ $2"
    eval "$2" || status=$?
    ((status == 0)) || echo "Its exit status is $status."
    ((status == $1))
}

# The plugin reads this file afresh for each test, so a drill in it plays a GPU that breaks.
repair_all() { printf '%s\n' "backend = $backend" 'level = quick' 'waive = idle-option' >site.conf; }

write_programs() {
    cat >train <<'SCRIPT'
#!/bin/sh
[ "$SLURM_LOCALID" != 0 ] || echo "the program runs on $SLURMD_NODENAME"
SCRIPT
    cat >train-and-die <<'SCRIPT'
#!/bin/sh
[ "$SLURMD_NODENAME" != n2 ] || { echo 'inject = memory,node=n2' >>site.conf; exit 1; }
SCRIPT
    chmod 755 train train-and-die
}

# Not under TMPDIR: the path holds sockets, and must be short and open to all.
scratch=$(mktemp -d /tmp/tpv-demo.XXXXXX)
trap clean_up EXIT
chmod 755 "$scratch"
compile
"$here/stage.sh" "$build" "$scratch/tpv"
plugstack="$(<"$scratch/tpv/plugstack") config=$scratch/site.conf"

heading "Starting a private cluster of three nodes"
choose_backend
quietly as_root "$here/cluster.sh" up "$scratch/cluster"
unset "${!SLURM_@}" "${!SRUN_@}"
# shellcheck source=/dev/null
source "$scratch/cluster/env.sh"
export NCCL_SOCKET_IFNAME=lo PATH=$scratch/tpv:$PATH
cd "$scratch"
write_programs

heading "1. A healthy job is validated, and runs"
repair_all
show 0 "srun -N2 --ntasks-per-node=$tasks --tp-validate ./train"

heading "2. A GPU of n2 has bad memory, planted by a drill. A spare takes its place"
echo 'inject = memory,node=n2' >>site.conf
show 0 "salloc -Q -N3 --ntasks-per-node=$tasks --tp-validate --tp-validate-args=--spares=1 srun ./train"

heading "3. That GPU breaks in mid-job, and the job dies. Was it the program or the machine?"
repair_all
show 1 "salloc -Q -N2 -w 'n[1-2]' --ntasks-per-node=$tasks --tp-validate srun ./train-and-die"
for _ in {1..100}; do if [[ -n $(squeue --noheader) ]]; then sleep 0.1; else break; fi; done
show 3 "tp-validate explain 3"

heading "The slurmd log of n2"
as_root grep -o 'tp-validate: job=.*' "$scratch/cluster/log/slurmd-n2.log"
