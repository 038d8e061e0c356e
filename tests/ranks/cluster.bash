# shellcheck shell=bash
# Jobs on nodes that tests/standins/cluster makes up.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "${BASH_SOURCE[0]}")/findings.bash"

STANDINS=$TPV_BUILD/tests/standins
unset "${!CUDA_@}"

# put NODE FILE LINE...: a file of that node's machine.
put() {
    mkdir -p "$(dirname "$1/$2")"
    printf '%s\n' "${@:3}" >"$1/$2"
}

# on NODES NAME=VALUE...: variables of those nodes' ranks.
on() {
    local node
    for node in $1; do printf 'export %q\n' "${@:2}" >>"$node/variables"; done
}

# says NODES LINE...: what NCCL logs there.
says() {
    local node
    for node in $1; do printf '%s\n' "${@:2}" >>"$node/log"; done
}

# cluster NODES GPUS
cluster() {
    local number gpu
    [[ -e $STANDINS/cluster/.libs/libnccl.so.2 && -e $STANDINS/nvml/.libs/libnvidia-ml.so.1 ]] ||
        skip "the stand-ins for NCCL and NVML are not built"
    all=$(seq -f n%g "$1") gpus=$2
    for number in $(seq "$1"); do
        put "n$number" proc/sys/kernel/random/boot_id "boot-$number"
        put "n$number" sys/module/nvidia/version 570.86.15
        put "n$number" nvml "* count $gpus"
        for ((gpu = 0; gpu < gpus; gpu++)); do
            printf '%d uuid GPU-%08x-0000-0000-0000-%012x\n' $gpu $gpu "$number" >>"n$number/nvml"
        done
        on "n$number" "SLURMD_NODENAME=n$number" "FAKE_NODE=$number" "FAKE_GPUS=$gpus" \
            "TP_VALIDATE_SYSROOT=$PWD/n$number" "TPV_NVML_SCENARIO=$PWD/n$number/nvml" \
            "FAKE_LOG=$PWD/n$number/log"
    done
}

# port NODES ADAPTER [LINK_LAYER [GBPS [down]]]
port() {
    local node folder=sys/class/infiniband/$2/ports/1
    for node in $1; do
        put "$node" "$folder/link_layer" "${3:-InfiniBand}"
        put "$node" "$folder/rate" "${4:-400} Gb/sec"
        put "$node" "$folder/state" "$([[ -z ${5:-} ]] && echo 4: ACTIVE || echo 1: DOWN)"
        put "$node" "$folder/phys_state" "$([[ -z ${5:-} ]] && echo 5: LinkUp || echo 2: Polling)"
    done
    on "$1" FAKE_NETWORK=IB
}

# roce NODES [INDEX [MTU]]: a port whose IPv4 address has that entry of the GID table, for version 2.
roce() {
    local node entry gid folder=sys/class/infiniband/mlx5_0
    port "$1" mlx5_0 Ethernet
    for node in $1; do
        for entry in 3 5; do
            gid=0000:0000:0000:0000:0000:0000:0000:0000
            ((entry != ${2:-3})) || gid=0000:0000:0000:0000:0000:ffff:c000:020${node#n}
            put "$node" "$folder/ports/1/gids/$entry" "$gid"
        done
        put "$node" "$folder/ports/1/gid_attrs/types/${2:-3}" 'RoCE v2'
        put "$node" "$folder/ports/1/gid_attrs/ndevs/${2:-3}" rdma0
        put "$node" "$folder/device/net/rdma0/mtu" "${3:-9000}"
        put "$node" sys/class/net/rdma0/mtu "${3:-9000}"
    done
}

efa() {
    local node
    port "$1" rdmap16s27 Unspecified 100
    for node in $1; do put "$node" sys/class/infiniband/rdmap16s27/device/vendor 0x1d0f; done
    on "$1" FAKE_NETWORK=Libfabric
}

# launch OPTION...: a task for each GPU. $through starts each, and $checks replaces collectives.
launch() {
    local node gpu rank=0 size=$(($(wc -w <<<"$all") * gpus))
    rm -rf mail address
    mkdir mail
    for node in $all; do
        for ((gpu = 0; gpu < gpus; gpu++, rank++)); do
            (
                # shellcheck source=/dev/null
                source "$node/variables"
                # shellcheck disable=SC2086 # $through is several words, or none
                FAKE_MAIL=$PWD/mail HOME=$PWD LD_LIBRARY_PATH=$STANDINS/cluster/.libs:$STANDINS/nvml/.libs \
                    exec timeout 200 ${through:-} "$TPV_BUILD/tests/ranks/caller" $size $rank --level=quick \
                    --checks="${checks:-collectives}" "$@" >"out.$rank" 2>"err.$rank"
            ) &
        done
    done
    wait
    mv out.0 out
    cat err.* >err
    note_provoked out
}

# expect VERDICT [ID NODES [REGEX]]: the verdict, and a finding that names just those nodes.
expect() {
    expect_json ".verdict == \"$1\""
    (($# == 1)) || [[ $(jq --arg id "$2" --arg nodes "$3" --arg pattern "${4:-}" 'any(.findings[];
        .id == $id and (.nodes | join(" ")) == $nodes and
        (.message + ". " + .remedy | test($pattern)))' out) == true ]] ||
        fail "no $2 finding names '$3' and says: ${4:-}"
}
