#!/usr/bin/env bash
# Faults that people have reported from their clusters, on nodes that tests/standins/cluster makes up.
# shellcheck source=tests/ranks/cluster.bash
source "$(dirname "$0")/cluster.bash"

test_healthy_nodes_with_the_same_spare_port_pass_and_report_nccls_account() {
    cluster 2 1
    roce "$all"
    port "$all" mlx5_1 Ethernet 25 down
    on "$all" NCCL_IB_GID_INDEX=3
    put n1 etc/nccl.conf NCCL_IB_TC=106
    put n2 etc/nccl.conf NCCL_IB_TC=106
    says "$all" 'NCCL INFO NET/IB : Made virtual device [0] name=mlx5_0 speed=400000 ndevs=1' \
        'NCCL INFO 2 coll channels, 2 collnet channels, 0 nvls channels, 2 p2p channels' \
        'NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA' 'ib.cc:1 NCCL WARN harmless'
    launch
    expect pass
    expect_json '.nccl | .network == "IB" and .gpudirect and .nvls == false and
        .adapters == {mlx5_0: 400} and .warnings == ["harmless"] and .connections.gpudirect == 2 and
        .settings == {NCCL_IB_GID_INDEX: "3", NCCL_IB_TC: "106"}'
    expect_json '.checks[0].metrics.network == "IB" and (.ranks[1].gpu | .driver == "570.86.15" and .vbios != null)'
    expect_no_text err 'NCCL'
    NCCL_DEBUG=WARN launch --verbose
    expect_json '.nccl.network == "IB"'
    expect_text err 'NCCL WARN harmless'
    expect_no_text err 'NCCL INFO'
}

test_sockets_beside_any_kind_of_rdma_are_found() {
    cluster 2 1
    port "$all" mlx5_0 Ethernet 25
    on "$all" FAKE_NETWORK=Socket
    launch
    expect warn socket-fallback 'n1 n2' 'although RoCE is up'
    port "$all" mlx5_0 Ethernet 400
    on "$all" FAKE_NETWORK=Socket
    launch
    expect setup socket-fallback '' 'although RoCE is up.*libibverbs'
    NCCL_IB_DISABLE=1 launch
    expect warn nccl-slow-setting 'n1 n2' 'NCCL_IB_DISABLE=1 makes NCCL use sockets'
    rm -r n?/sys/class
    efa "$all"
    says "$all" 'NCCL INFO NET/OFI Selected provider is tcp, fabric is 192.0.2.0/24 (found 1 nics)'
    launch
    expect setup socket-fallback '' 'through libfabric, although EFA is up.*aws-ofi-nccl'
}

test_gpudirect_that_nccl_does_not_use_warns() {
    cluster 2 1
    port "$all" mlx5_0
    says "$all" "NCCL INFO NET/IB : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'"
    FAKE_NCCL_VERSION=22105 launch
    expect warn gpudirect 'n1 n2' 'with any adapter.*NCCL 2.23 or later'
    rm n?/log
    says n1 'NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA'
    says n2 'NCCL INFO Channel 00/0 : 1[0] -> 0[0] [send] via NET/IB/0'
    launch
    expect warn gpudirect n2 'NCCL_TOPO_FILE'
}

test_the_odd_node_is_named_without_any_expectation() {
    cluster 3 1
    roce 'n1 n2'
    roce n3 3 1500
    port "$all" mlx5_1
    port "$all" mlx5_2
    port n2 mlx5_1 InfiniBand 10 down
    port n1 mlx5_2 InfiniBand 200
    put n1 etc/nccl.conf NCCL_IB_QPS_PER_CONNECTION=4
    put n2 sys/module/nvidia/version 575.57.08
    echo '* vbios 96.00.00.00.01' >>n3/nvml
    echo '0 field.165.17 0' >>n1/nvml
    launch
    expect warn ports-differ n2 'state of mlx5_1:1 .*down \(Polling\) on n2.*cable'
    expect warn ports-differ n1 'rate of mlx5_2:1 .*200 Gb/s on n1'
    expect warn port-settings-differ n3 'MTU .*1500 on n3'
    expect warn settings-differ n1 'NCCL_IB_QPS_PER_CONNECTION .*4 \(in nccl.conf\) on n1'
    expect warn versions-differ n2 'driver .*575.57.08'
    expect warn versions-differ n3 'VBIOS of GPU 0'
    expect warn gpus-differ n1 'NVLinks up .*17 on n1'
    expect_json '[.findings[] | select(.id == "ports-differ") | .adapters[]] == ["mlx5_1", "mlx5_2"]'
}

gid_has_moved() {
    cluster 3 2
    roce 'n1 n2'
    roce n3 5
    on n3 FAKE_FAULT=across FAKE_IF=NCCL_IB_GID_INDEX=3 FAKE_UNLESS=NCCL_IB_DISABLE=1 \
        'FAKE_ERROR=Call to ibv_modify_qp failed with 61 No data available, on dev mlx5_0:1'
}

test_a_gid_index_in_nccl_conf_that_one_node_lacks_is_its_setup() {
    local node
    gid_has_moved
    for node in $all; do put "$node" etc/nccl.conf NCCL_IB_TC=106 NCCL_IB_GID_INDEX=3 NCCL_IB_SL=1; done
    launch
    expect setup ib-gid n3 'n3 fails with every other node.*has no GID 3.*without NCCL_IB_GID_INDEX\.$'
}

full_the_same_in_the_jobs_environment() {
    gid_has_moved
    NCCL_IB_GID_INDEX=3 launch
    expect setup ib-gid n3 'has no GID 3.*without NCCL_IB_GID_INDEX\.$'
}

test_one_node_on_sockets_is_not_blamed_on_its_cable() {
    cluster 2 1
    port "$all" mlx5_0
    on n2 FAKE_NETWORK=Socket FAKE_FAULT=across 'FAKE_ERROR=socketFinalizeAccept: wrong type 3 != 4'
    launch
    expect setup network-differs n2 'IB on n1; Socket on n2'
    expect_json 'all(.findings[]; .verdict == "setup")'
}

test_a_tray_without_imex_is_its_setup() {
    cluster 2 1
    on n2 FAKE_FAULT=across 'FAKE_ERROR=MNNVL (cliqueSize 2) is available but not working on this system. Check the IMEX configuration (nvidia-imex-ctl -N).'
    launch
    expect setup imex n2 'nvidia-imex'
}

test_an_nvlink_domain_wants_one_driver_and_to_be_used() {
    cluster 2 1
    echo '* cluster 7' | tee -a n1/nvml >>n2/nvml
    says "$all" 'NCCL INFO comm 0x1 rank 0 nRanks 2 nNodes 2 localRanks 1 localRank 0 MNNVL 0'
    launch
    expect warn nvlink-domain-unused 'n1 n2'
    put n2 sys/module/nvidia/version 575.57.08
    launch
    expect setup ranks-differ 'n1 n2' 'one NVLink domain'
}

test_nvls_that_cannot_bind_is_named_whatever_nccl_does_next() {
    local words="Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 2 'out of memory'."
    cluster 2 1
    says n2 "NCCL INFO $words Proceeding without NVLS support."
    launch
    expect warn nvls n2 'went on without it.*Fabric Manager'
    on n2 FAKE_FAULT=1
    launch --timeout=9
    expect setup nvls n2 'then hung'
    on n2 "FAKE_ERROR=$words"
    launch
    expect setup nvls n2 'Fabric Manager'
}

test_several_gpus_on_one_core_warn() {
    cluster 1 2
    through="taskset -c $(taskset -cp $$ | grep -oP ': \K\d+')" launch
    (($(getconf _NPROCESSORS_ONLN) > 1)) || skip "this machine has one CPU"
    expect warn few-cpus n1 '2 GPUs is confined to 1 CPU core.*--cpus-per-task'
}

test_a_full_dev_shm_is_the_setup() {
    cluster 1 2
    on n1 FAKE_FAULT=2 'FAKE_ERROR=Error while creating shared memory segment /dev/shm/nccl-Ab12Cd (size 9637888), error: No space left on device (28)'
    launch
    expect setup nccl-shared-memory n1 'Enlarge /dev/shm'
}

full_a_dead_efa_adapter_is_not_blamed_on_the_jobs_variables() {
    cluster 3 2
    efa "$all"
    on "$all" NCCL_NET_PLUGIN=ofi FAKE_PLUGIN=NCCL_NET_PLUGIN=ofi NCCL_BUFFSIZE=8388608
    on n3 FAKE_FAULT=across FAKE_IF=NCCL_NET_PLUGIN=ofi FAKE_UNLESS=NCCL_NET=Socket
    says n3 'ofi.cpp:1 NCCL WARN NET/OFI Request completed with error. RC: 103'
    launch
    expect hardware traced-failure n3 'n3 hangs with every other node.*NCCL had warned "NET/OFI Request.*pass with NCCL_NET=Socket'
}

full_a_hang_behind_one_nodes_smaller_mtu_is_its_setup() {
    cluster 3 2
    roce 'n1 n2'
    roce n3 3 1500
    on n3 FAKE_FAULT=across FAKE_UNLESS=NCCL_IB_DISABLE=1
    launch
    expect setup traced-failure n3 'likely cause is that the MTU'
}

full_a_slow_collective_is_traced_to_its_setting_or_path() {
    cluster 1 2
    on n1 NCCL_MIN_CTAS=1 NCCL_CGA_CLUSTER_SIZE=8 FAKE_SLOW_IF=NCCL_CGA_CLUSTER_SIZE=8
    launch --level=standard
    expect warn slow-path '' 'Run the job without NCCL_CGA_CLUSTER_SIZE\.$'
    echo 'unset FAKE_SLOW_IF' >>n1/variables
    on n1 FAKE_SLOW_UNLESS=NCCL_NVLS_ENABLE=0
    launch --level=standard
    expect warn slow-path '' 'Run the job with NCCL_NVLS_ENABLE=0\.$'
}

# expect_check NAME STATUS [REGEX of its detail]
expect_check() {
    expect_json ".checks[] | select(.name == \"$1\") | .status == \"$2\" and (.detail | test(\"${3:-}\"))"
}

test_multicast_that_is_absent_is_skipped_and_a_late_fabric_is_awaited() {
    cluster 1 3
    checks=multicast launch
    expect_check multicast skip 'offers no multicast'
    FAKE_MULTICAST=unsupported checks=multicast launch
    expect_check multicast skip 'cannot be tried'
    FAKE_MULTICAST=hang NCCL_NVLS_ENABLE=0 checks=multicast launch
    expect_check multicast skip settings
    FAKE_MULTICAST=late checks=multicast launch
    expect pass
    expect_check multicast pass
}

test_broken_multicast_is_its_nodes_setup_and_never_hardware() {
    local case
    cluster 2 2
    on n1 FAKE_MULTICAST=works
    for case in unbound:cuMulticastBindMem store:stores sum:sums kernel:cuLaunchKernel crash:crashed; do
        on n2 "FAKE_MULTICAST=${case%:*}"
        checks=multicast launch
        expect setup nvls n2 "${case#*:}.*Fabric Manager"
    done
    on n2 FAKE_MULTICAST=unbound
    checks=collectives,multicast launch
    expect warn nvls n2
}

full_multicast_that_hangs_is_setup() {
    cluster 2 2
    on n2 FAKE_MULTICAST=hang
    checks=multicast launch
    expect setup nvls n2 'hung .*cuMulticastBindMem'
}

test_windows_are_tested_where_nccl_makes_them() {
    cluster 1 1
    checks=nccl-buffers launch
    expect_json '.verdict == "pass" and .checks[0].cases == 8'
    FAKE_WINDOWS=none checks=nccl-buffers launch
    expect_json '.verdict == "pass" and .checks[0].cases == 4'
    expect_check nccl-buffers pass 'symmetric window: NCCL does not offer'
    FAKE_WINDOWS=fails checks=nccl-buffers launch
    expect warn nccl-buffers n1 ncclCommWindowRegister
}

full_fp8_is_left_out_with_the_reason_for_an_old_nccl() {
    cluster 1 1
    FAKE_NCCL_VERSION=22304 launch --level=standard
    expect pass
    expect_check collectives pass 'FP8 needs NCCL 2.24'
}

test_where_calls_take_long_quick_groups_them_and_runs_as_many_cases() {
    local cases
    cluster 1 3
    launch
    expect pass
    cases=$(jq '.checks[0].cases' out)
    on n1 FAKE_WAIT_MS=11
    launch
    expect pass
    expect_json ".checks[0] | .cases == $cases and (.detail | test(\"only the largest\")) and
        [.metrics.sizes[] | [.collective, .bytes]] == [[\"allreduce\", 16777216]]"
}

# Only with GPUs is a retest's process started ahead.
test_a_search_behind_a_launcher_names_its_gpu_and_leaves_no_process() {
    emulate_small_pages
    cluster 1 4
    on n1 "TPV_TEST_MARK=$PWD"
    launch --launcher=env --inject=crash,rank=2
    expect hardware traced-failure n1 'GPU 2'
    ! grep -qsazx "TPV_TEST_MARK=$PWD" /proc/[0-9]*/environ || fail "a process is left"
}

run_tests
