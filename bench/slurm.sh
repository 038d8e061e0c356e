#!/usr/bin/env bash
# What validation costs under Slurm, on the host back end and a private cluster.
#
#   slurm.sh overhead   what --tp-validate adds to a two-node srun without GPU work (at most 0.15 s)
#   slurm.sh scaling    32 nodes against 4, on the same cores (at most 8 times the time)
#   slurm.sh bystander  what the plugin with prolog=on adds to a job without GPUs
#   slurm.sh after      what --after and --record add to a success (10 ms), and beyond one quick
#                       validation to a failure (0.3 s)
#
# Each figure is the median of RUNS runs (15; 5 for scaling, and 45 for after), taken in turns after one that
# warms up. The exit status is 1 if the target is missed.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/../tests/slurm/common.bash"
set -euo pipefail
export LC_ALL=C

# sample NAME COMMAND...: adds the seconds that it takes to the file NAME.
sample() {
    local began=$EPOCHREALTIME
    user "${@:2}"
    awk "BEGIN { print $EPOCHREALTIME - $began }" >>"$1"
    ((status == ${wanted:-0})) || fail "$* failed: $(cat err)"
    wait_until 30 queue_is_empty
}

median() { tail -n +2 "$1" | sort -n | awk '{ all[NR] = $1 } END { printf "%.3f", all[int((NR + 1) / 2)] }'; }

overhead() {
    NODES=2 start_cluster
    begin
    site_says backend=host
    for _ in $(seq 0 "${RUNS:-15}"); do
        sample plain srun -N2 true
        sample least srun -N2 --tp-validate --tp-validate-args=--checks=allgather-i64-eager true
        sample quick srun -N2 --tp-validate=quick true
    done
    awk -v plain="$(median plain)" -v least="$(median least)" -v quick="$(median quick)" 'BEGIN {
        printf "srun -N2 true                   %.3f s\n", plain
        printf "with one small collective       %.3f s, which adds %.3f s\n", least, least - plain
        printf "with the quick level on CPUs    %.3f s, which adds %.3f s\n", quick, quick - plain
        exit least - plain > 0.15 }'
}

# slurmd looks for a plugin's prolog only as it starts, so each case needs a cluster of its own.
bystander() {
    local line
    for line in "" "$(<"$scratch/tpv/plugstack") prolog=on"; do
        NODES=2 PLUGSTACK=$line "$TPV_SOURCE/slurm/cluster.sh" up "$cluster" >/dev/null
        # shellcheck source=/dev/null
        source "$cluster/env.sh"
        for _ in $(seq 0 "${RUNS:-15}"); do sample "times${line:+-with}" srun -N2 true; done
        "$TPV_SOURCE/slurm/cluster.sh" down "$cluster"
    done
    printf 'without the plugin  %s s\nwith prolog=on      %s s\n' "$(median times)" "$(median times-with)"
}

after() {
    local job=(-N2 --tp-validate=quick) off=--tp-validate-args='--after=off --record=off'
    NODES=2 start_cluster
    begin
    site_says backend=host
    for _ in $(seq 0 "${RUNS:-45}"); do
        sample without salloc "${job[@]}" "$off" srun true
        sample with salloc "${job[@]}" srun true
        wanted=1 sample failed salloc "${job[@]}" srun false
        grep -Po 'seconds=\K\S+(?=.*when=after)' err >>quick
        wanted=1 sample unexplained salloc "${job[@]}" "$off" srun false
    done
    awk -v without="$(median without)" -v with="$(median with)" -v quick="$(median quick)" \
        -v failed="$(median failed)" -v unexplained="$(median unexplained)" 'BEGIN {
        printf "a success  %.3f s, and without both %.3f s\n", with, without
        printf "a failure  %.3f s, and without both %.3f s; its quick run takes %.3f s\n", failed, unexplained, quick
        exit with - without > 0.01 || failed - unexplained > quick + 0.3 }'
}

scaling() {
    NODES=32 start_cluster
    begin
    site_says backend=host
    for _ in $(seq 0 "${RUNS:-5}"); do
        sample few srun -N4 --tp-validate=quick true
        sample many srun -N32 --tp-validate=quick true
    done
    awk -v few="$(median few)" -v many="$(median many)" 'BEGIN {
        printf " 4 nodes  %.3f s\n32 nodes  %.3f s, or %.1f times as long\n", few, many, many / few
        exit many > 8 * few }'
}

[[ ${1:-} =~ ^(overhead|scaling|bystander|after)$ ]] || fail "usage: slurm.sh overhead|scaling|bystander|after"
become_root "$@"
stage_plugin
mkdir "$scratch/work"
cd "$scratch/work"
echo "$(nproc) cores"
"$1"
