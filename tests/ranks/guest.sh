#!/usr/bin/env bash
# The rdma check on real verbs: soft-RoCE in an emulated guest, which this script starts and runs in.
# Node nK has the adapter rxeK, whose cable ends in portK of a bridge.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

if [[ -n ${TPV_FULL:-} && -z ${TPV_IN_GUEST:-} ]] && command -v qemu-system-x86_64 >/dev/null; then
    script=$(realpath "$0") folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    cd "$folder" && chmod 755 . || exit
    "$TPV_SOURCE/tests/support/guest.sh" env TPV_IN_GUEST=1 TPV_FULL=1 TPV_BUILD="$TPV_BUILD" TMPDIR=/dev/shm \
        TPV_ONLY="${TPV_ONLY:-}" TPV_VERBOSE="${TPV_VERBOSE:-}" "$script"
    exit
fi

# across NODES [VARIABLE...]: a rank on each node. The variables are those of the last.
across() {
    local rank own
    [[ -n ${TPV_IN_GUEST:-} ]] || skip "qemu-system-x86_64 is not installed"
    rm -f address
    for ((rank = 0; rank < $1; rank++)); do
        own=()
        ((rank < $1 - 1)) || own=("${@:2}")
        SLURMD_NODENAME=n$rank NCCL_IB_HCA=rxe$rank timeout 200 env "${own[@]}" \
            "$TPV_BUILD/tests/ranks/caller" "$1" $rank --backend=host --checks=rdma --timeout=150 \
            --waive=settings-differ >"out.$rank" &
    done
    wait
    mv out.0 out
    jq -r '.findings[] | "\(.verdict): \(.message). \(.remedy)"' out
}

# expect_one VERDICT ID REGEX: one finding, which names the last node and its adapter.
expect_one() {
    expect_json "[.findings[] | [.verdict, .id, .nodes, .adapters]] == [[\"$1\", \"$2\", [\"n2\"], [\"rxe2\"]]]"
    expect_finding "$1" "$3"
}

is_active() { grep -q ACTIVE /sys/class/infiniband/rxe2/ports/1/state; }

# with FAULT REPAIR
with() {
    [[ -n ${TPV_IN_GUEST:-} ]] || skip "qemu-system-x86_64 is not installed"
    # shellcheck disable=SC2064
    trap "$2; wait_until 10 is_active; ip neighbour flush all" EXIT
    eval "$1"
}

full_healthy_adapters_pass() {
    across 3
    expect_json '.verdict == "pass" and .coverage.rdma_ports == 3'
    expect_json '[.transfers[] | select(.route == "rail") | [.adapter, .peer_adapter, .passed_bytes, .addressing]] ==
        [range(3) | ["rxe\(.)", "rxe\((. + 1) % 3)", 131072, "IPv4, RoCE v2"]]'
    validate --backend=host --ranks=2 --level=quick
    expect_pass
    expect_json '[.transfers[] | [.rank, .adapter]] == [[0, "rxe0"], [0, "rxe2"], [1, "rxe1"]]'
}

full_a_port_that_is_down_is_named() {
    with 'ip link set port2 down' 'ip link set port2 up'
    across 3
    expect_one hardware ib-port 'rxe2 port 1 is down'
}

full_total_loss_is_named() {
    with 'tc qdisc add dev port2 root netem loss 100%' 'tc qdisc del dev port2 root'
    across 3
    expect_one hardware rdma-failure 'gets no data to or from n.0-1.'
}

full_a_smaller_mtu_on_the_switchs_side_is_named() {
    with 'ip link set port2 mtu 1500' 'ip link set port2 mtu 9000'
    across 3
    expect_one setup rdma-mtu 'packets of 1024 bytes, but not of 2048'
}

full_a_smaller_mtu_on_the_nodes_side_is_named() {
    with 'ip link set nic2 mtu 1500' 'ip link set nic2 mtu 9000'
    across 3
    expect_one warn rdma-mtu 'an MTU of 1024'
}

full_a_wrong_gid_index_is_named() {
    across 3 NCCL_IB_GID_INDEX=7
    expect_one setup ib-gid 'it has no GID 7'
    across 3 NCCL_IB_GID_INDEX=0
    expect_one setup ib-gid 'its address is link-local.*theirs IPv4'
}

full_too_little_locked_memory_is_setup() {
    across 3 prlimit --memlock=65536 setpriv --bounding-set=-ipc_lock
    expect_one setup rdma-setup 'too little memory may be locked'
}

full_a_missing_uverbs_device_is_setup() {
    with 'mv /dev/infiniband/uverbs2 /dev/hidden' 'mv /dev/hidden /dev/infiniband/uverbs2'
    across 3
    expect_one setup rdma-setup 'uverbs device'
}

full_without_the_library_it_is_skipped() {
    : >libibverbs.so.1
    across 1 LD_LIBRARY_PATH="$PWD"
    expect_json '.checks[0] | .status == "skip" and (.detail | test("no verbs library"))'
}

run_tests
