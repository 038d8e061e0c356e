#!/usr/bin/env bash
# What the history costs, as root: a prolog with a full record (at most 5 ms more), and the fleet's
# view of 4,096 of them (at most 5 s and 200 MiB). The prolog reads a stand-in of eight GPUs.
# shellcheck source=tests/standins/nvml/lib.sh
source "$(dirname "$0")/../tests/standins/nvml/lib.sh"
set -euo pipefail
export LC_ALL=C SLURMD_NODENAME=n0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
scenario '* count 8'
put proc/uptime 9000
put proc/sys/kernel/random/boot_id first

prolog() {
    local began=$EPOCHREALTIME
    "$TPV_COMMAND" --prolog --drain=off --sysroot=root --checks=xids,gpu-state --history="$1" >/dev/null
    awk "BEGIN { print ($EPOCHREALTIME - $began) * 1000 }" >>"$1.ms"
}

median() { sort -n "$1.ms" | awk '{ all[NR] = $1 } END { print all[int((NR + 1) / 2)] }'; }

# Just under the size at which a writer thins it.
mkdir history
awk -v now="$EPOCHSECONDS" 'BEGIN { for (i = 0; i < 1350; i++) {
    printf "1\t%d\t%d\trun\tprolog\t%d\tquick\tpass\t\t6f1c2a9e-77d0-4\t%d\t.\n", now, i + 1, 1000000 + i, 100000 + i
    if (i % 4 == 0) printf "1\t%d\t%d\tfinding\tib-port\twarn\tmlx5_0\t\tn1: mlx5_0 port 1 runs at 200 Gb/s, but its like on the node at 400\t.\n", now, i + 1
} }' >history/n0.history
for _ in $(seq "${RUNS:-201}"); do
    prolog off
    prolog history
done
echo "a prolog takes $(median history) ms with a record of $(du -k history/n0.history | cut -f 1) KiB, and $(median off) ms without"

for node in {1..4095}; do cp history/n0.history "history/n$node.history"; done
echo "history = $work/history" >site.conf
command time -f 'the view of 4,096 takes %e s and %M KiB' "$TPV_COMMAND" history --config=site.conf >view
head -n 1 view
