#!/usr/bin/env bash
# The rdma check and the rates between nodes, on stand-ins. guest.sh has real verbs.
# shellcheck source=tests/ranks/cluster.bash
source "$(dirname "$0")/cluster.bash"

checks=rdma

# device NODE ADDRESS FOLDER: a PCI device below that bridge.
device() {
    mkdir -p "$1/sys/devices/$3/$2" "$1/sys/bus/pci/devices"
    ln -s "$PWD/$1/sys/devices/$3/$2" "$1/sys/bus/pci/devices/$2"
}

# adapter NODE NUMBER GBPS FOLDER
adapter() {
    local address=0000:$(($2 + 1))b:00.0
    port "$1" "mlx5_$2" InfiniBand "$3"
    device "$1" "$address" "$4"
    ln -s "$PWD/$1/sys/devices/$4/$address" "$1/sys/class/infiniband/mlx5_$2/device"
}

# rails NODES GPUS [GBPS]: each GPU shares a PCIe switch with an adapter. At 1 Gb/s the stand-in's
# copies are many times faster than is expected of them.
rails() {
    local node gpu bridge
    [[ -e $STANDINS/cluster/.libs/libibverbs.so.1 ]] || skip "the stand-in for verbs is not built"
    cluster "$1" "$2"
    for node in $all; do
        for ((gpu = 0; gpu < $2; gpu++)); do
            bridge=pci0000:00/0000:00:0$((gpu + 1)).0/0000:0$((gpu + 1)):00.0
            device "$node" "0000:$((gpu + 1))a:00.0" "$bridge/0000:$((gpu + 1))0:00.0"
            adapter "$node" $gpu "${3:-1}" "$bridge/0000:$((gpu + 1))0:01.0"
        done
    done
    on "$all" "FAKE_ADAPTERS=$2" FAKE_DMA_BUF=1
}

# leaf NAME NODES
leaf() {
    local node
    for node in $2; do
        on "$node" "SLURM_TOPOLOGY_ADDR=top.$1.$node" SLURM_TOPOLOGY_ADDR_PATTERN=switch.switch.node
    done
}

expect_only() {
    expect "$@"
    expect_json '.findings | length == 1'
}

test_each_gpus_adapter_sends_from_both_memories_and_along_its_rail() {
    local node
    rails 3 2
    for node in $all; do
        adapter "$node" 2 1 pci0000:00/0000:00:09.0 # the storage's
        adapter "$node" 3 1 pci0000:00/0000:00:01.0/0000:01:00.0/0000:10:02.0
        put "$node" sys/class/infiniband/mlx5_3/board_id MT_0000001121 # it manages the NVSwitches
    done
    on "$all" FAKE_ADAPTERS=4 FAKE_mlx5_2=loop FAKE_mlx5_3=loop
    launch
    expect pass
    expect_json '.coverage.rdma_ports == 6 and (.transfers | length) == 18'
    expect_json 'all(.transfers[]; .adapter == "mlx5_\(.rank % 2)" and .peer_adapter == .adapter and
        .passed_bytes == 4194304 and .gbps > 0 and (.expected_gbps * 1000 | round) == 116)'
    expect_json '[.transfers[] | select(.route == "rail") | [.rank, .peer]] ==
        [[0, 2], [1, 3], [2, 4], [3, 5], [4, 0], [5, 1]]'
    /usr/bin/python3 -m jsonschema -i out "$TPV_SOURCE/docs/report.schema.json"
}

test_a_dead_cable_names_its_adapter_port_and_gpu() {
    rails 3 2
    on n2 FAKE_mlx5_1=dead
    launch
    expect_only hardware rdma-failure n2 '^n2 mlx5_1 port 1 .of GPU 1, 0000:2a:00.0. gets no data to or from n.1,3. .*it can send to itself'
    expect_json '.findings[0] | .adapters == ["mlx5_1"] and .ranks == [3]'
    on n2 FAKE_mlx5_1=wrong
    launch
    expect_only hardware wrong-data n2 'exchanges wrong data with n.1,3. .at 64 KiB'
}

full_a_transfer_that_never_ends_is_given_up() {
    rails 3 1
    on n3 FAKE_mlx5_0=silent
    launch
    expect_only hardware rdma-failure n3 'no answer in 3 s'
}

test_two_nodes_convict_only_an_adapter_that_fails_its_own_loop() {
    rails 2 2
    on n2 FAKE_mlx5_0=dead
    launch
    expect fail rdma-failure n2 'two nodes cannot tell'
    expect fail rdma-failure n1
    on n2 FAKE_mlx5_0=loop
    launch
    expect_only hardware rdma-failure n2
}

test_one_node_convicts_an_adapter_only_beside_one_that_passes() {
    rails 1 2
    on n1 FAKE_mlx5_1=loop
    launch
    expect_only hardware rdma-failure n1 'mlx5_1 port 1 .* cannot send even to itself'
    on n1 FAKE_mlx5_0=loop
    launch
    expect fail rdma-failure n1 'no other adapter of the node passes'
}

test_the_gpudirect_path_is_told_from_the_adapter() {
    rails 2 2
    on n2 FAKE_mlx5_1=gpu
    launch
    expect_only setup rdma-gpu-path n2 "mlx5_1 .*works with the host's memory, but not with its GPU's"
    on n2 FAKE_mlx5_1=gpu-wrong
    launch
    expect_only hardware wrong-data n2 'fault is in the GPUDirect path'
    on "$all" NCCL_NET_GDR_LEVEL=LOC
    launch
    expect_json '.verdict == "pass" and all(.transfers[]; .route != "gpu")'
}

test_peer_memory_serves_where_there_is_no_dma_buf() {
    rails 1 1
    on n1 NCCL_DMABUF_ENABLE=0
    launch
    expect_json '[.transfers[].route] == ["host"] and (.checks[0].detail | test("neither dma-buf"))'
    put n1 sys/module/nvidia_peermem/version 570
    on n1 FAKE_mlx5_0=gpu-half
    launch
    expect_only warn rdma-slow n1 'the GPUDirect path is what is slow'
}

test_a_link_at_half_its_rate_is_found_at_quick() {
    rails 3 1
    on n3 FAKE_mlx5_0=half
    launch
    expect_only warn rdma-slow n3 'where 0.116 are to be expected'
    expect_text <("$TPV_BUILD/tests/ranks/render" nodes out | sed -n 2p) '^n3 +warn +rdma_rail_gbps .* rdma-slow$'
}

test_a_smaller_mtu_is_setup_where_it_loses_packets() {
    rails 3 1
    on n1 FAKE_MTU=1024
    launch
    expect_only warn rdma-mtu n1 'an MTU of 1024, and its partner one of 4096'
    on n1 FAKE_MTU=4096 FAKE_mlx5_0=mtu
    launch
    expect_only setup rdma-mtu n1 'packets of 1024 bytes, but not of 2048'
}

test_a_rail_a_switch_and_the_whole_network_are_told_apart() {
    rails 4 2
    leaf s1 'n1 n2'
    leaf s2 'n3 n4'
    on 'n3 n4' FAKE_mlx5_1=dead
    launch
    expect fail switch 'n3 n4' 'every node on the switch s2 .n.3-4.., on the rail of mlx5_1 only'
    expect_json '.findings[0].switches == ["s2"] and .ranks[0].switch == "s1"'
    on "$all" FAKE_mlx5_1=dead
    launch
    expect_only fail rail '' 'between all nodes, on the rail of mlx5_1 only'
    on "$all" FAKE_mlx5_0=dead
    launch
    expect_only setup rdma-failure '' 'no rail works'
}

test_a_node_alone_on_its_switch_is_not_convicted() {
    rails 3 1
    leaf s1 'n1 n2'
    leaf s2 n3
    on n3 FAKE_mlx5_0=dead
    launch
    expect_only fail rdma-failure n3 'the switch may be the cause'
}

test_a_failure_that_nccl_does_not_share_only_warns() {
    rails 2 1
    on "$all" FAKE_mlx5_0=dead
    checks=rdma,collectives launch
    expect warn rdma-failure n1
}

test_a_malformed_topology_is_refused_by_name() {
    rails 2 1
    on n1 SLURM_TOPOLOGY_ADDR=top..n1.example.org SLURM_TOPOLOGY_ADDR_PATTERN=switch.switch.node
    on n2 SLURM_TOPOLOGY_ADDR=n2 SLURM_TOPOLOGY_ADDR_PATTERN=switch.switch.node
    launch
    expect_only warn topology n2 "SLURM_TOPOLOGY_ADDR is refused, since 'n2' does not fit"
    expect_json '[.ranks[].switch] == ["top", null]'
}

test_limits_and_devices_are_setup() {
    rails 2 1
    on n2 FAKE_mlx5_0=locked
    launch
    expect_only setup rdma-setup n2 'too little memory may be locked.*ulimit -l'
    on n2 FAKE_mlx5_0=closed
    launch
    expect_only setup rdma-setup n2 'uverbs device cannot be opened: Permission denied'
}

test_what_cannot_be_tested_is_skipped_with_its_reason() {
    cluster 2 1
    launch
    expect_json '.checks[0] | .status == "skip" and .detail == "no RDMA adapter"'
    efa "$all"
    launch
    expect_json '.checks[0] | .status == "skip" and (.detail | test("EFA adapters cannot be tested"))'
    on "$all" NCCL_IB_DISABLE=1
    launch
    expect_json '.checks[0].detail == "the job has turned RDMA off"'
}

test_rates_between_nodes_stand_beside_the_rates_to_expect() {
    rails 2 1 400
    checks=collectives,pairs launch
    expect pass
    expect_json '.links[] | select(.from != .to) | .expected > 44 and .expected < 46.5'
    expect_json '[.checks[0].metrics.sizes[] | select(.collective == "allreduce").expected_busbw_gbps] |
        . == sort and last > 3 and last < 6'
}

# The stand-in's clock makes the rates, but the gigabyte is really summed.
full_a_cluster_that_is_slow_everywhere_does_not_pass() {
    rails 2 1 400
    on "$all" FAKE_SLOW_UNLESS=NEVER=1
    checks=collectives launch --level=standard
    expect warn bus-bandwidth '' "under 50% of the 4[0-9] GB/s that the nodes' links and adapters should give"
}

# nodes COUNT OPTION...: one rank of the host back end on each.
nodes() {
    cluster "$1" 1
    launch --backend=host "${@:2}"
}

test_the_sites_floor_stops_a_job_across_nodes_only() {
    checks=collectives nodes 2 --expect-busbw=900GB/s
    expect_only fail busbw-floor '' 'all-reduce of 16 MiB across 2 nodes .* the site expects 900\.'
    expect_json '.site["expect-busbw"] == "900"'
    checks=collectives nodes 2 --expect-busbw=0.001
    expect pass
    rehearse 2 --checks=collectives --expect-busbw=900
    expect_pass
    rehearse 2 --expect-busbw=400Gb/s
    expect_status 2
    expect_text err 'divide a rate in Gb/s by 8'
}

find_slow_link() {
    checks=pairs nodes 12 --pairs=all --seed="$1" --inject="slow,rank=$2,peer=$3"
    expect_only warn straggler "n$(($2 + 1)) n$(($3 + 1))" 'the link between'
}

test_all_pairs_of_twelve_nodes_are_timed_and_a_sample_says_that_it_is_one() {
    find_slow_link 1 3 10
    expect_json '.coverage | .node_pairs == 66 and .timed_node_pairs > 60'
    checks=pairs nodes 12
    expect_json '.coverage | .node_pairs == 66 and .timed_node_pairs <= 12'
    expect_text <("$TPV_BUILD/tests/ranks/render" text out) '^Coverage +[0-9]+ of 66 pairs of nodes timed'
    expect_text <("$TPV_BUILD/tests/ranks/render" log out) ' pairs=[0-9]+/66 '
}

full_one_slow_link_among_twelve_nodes_is_named_20_times_in_20() {
    local run
    for ((run = 0; run < 20; run++)); do find_slow_link $run $((run % 6)) $((6 + run * 5 / 6 % 6)); done
}

run_tests
