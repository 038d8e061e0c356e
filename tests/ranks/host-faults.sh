#!/usr/bin/env bash
# What host-setup finds on the PCIe paths, in the host's memory and log, and in the job's folders.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

host() {
    examine host-setup
    expect "$@"
}

# link FOLDER LANES GTS [MAX_LANES MAX_GTS]
link() {
    put "$1/current_link_width" "$2"
    put "$1/current_link_speed" "$3 GT/s PCIe"
    put "$1/max_link_width" "${4:-16}"
    put "$1/max_link_speed" "${5:-32.0} GT/s PCIe"
}

# A GPU and an adapter below one PCIe switch.
build_tree() {
    local port=sys/class/infiniband/mlx5_0/ports/1 above=(0000:00:01.0 0000:10:00.0)
    scenario
    plug "${above[@]}" 0000:11:00.0 0000:1a:00.0
    link "$device" 16 2.5
    plug "${above[@]}" 0000:11:01.0 0000:1b:00.0
    switch=${device%/*/*}
    link "${switch%/*}" 16 32.0
    link "$switch" 16 32.0
    link "${device%/*}" 16 32.0
    link "$device" 16 32.0
    put $port/state '4: ACTIVE'
    ln -s "$PWD/root/$device" root/sys/class/infiniband/mlx5_0/device
}

test_every_link_above_a_gpu_or_adapter_is_judged() {
    build_tree
    host pass
    link "$switch" 8 32.0
    host warn 'bridge 0000:10:00.0 above the GPU at 0000:1a:00.0 runs at generation 5 x8.*5 x16'
    expect_json '.findings | length == 1'
    link "${switch%/*}" 8 32.0 8
    host pass
    link "$device" 16 8.0
    host warn 'adapter mlx5_0 .* generation 3 x16'
    expect_json '.findings[0].adapters == ["mlx5_0"]'
    NCCL_IB_HCA=^mlx5_0 host pass
    scenario '* virtualization 1'
    host pass 'pcie-path skipped'
}

test_an_arm_guest_is_known_by_nvml() {
    plug 0000:00:01.0 0000:1a:00.0
    put "$device/iommu_group/type" DMA-FQ
    scenario '* count 2' '* field.91 0'
    host warn IOMMU
    NCCL_P2P_LEVEL=NVL host pass
    scenario '* count 2' '* field.91 0' '* virtualization 1'
    host pass 'acs-iommu skipped'
}

test_the_hosts_memory_errors_name_their_module() {
    local mc=sys/devices/system/edac/mc/mc1
    scenario
    put $mc/ue_count 0
    put $mc/ce_count 5000
    put $mc/seconds_since_reset 8640000
    put $mc/dimm3/dimm_ce_count 5000
    put $mc/dimm3/dimm_label CPU1_DIMM_A1
    host pass
    put $mc/seconds_since_reset 3600
    host warn '5000 corrected errors, most in CPU1_DIMM_A1'
    put $mc/ue_count 1
    put $mc/dimm7/dimm_ue_count 1
    put $mc/dimm7/dimm_label CPU1_DIMM_C2
    host hardware '1 uncorrected error, most in CPU1_DIMM_C2'
    expect_json '.findings | length == 1'
}

FAULTS=(
    'nvme nvme1: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff'
    'mce: Uncorrected hardware memory error in user-access at 3c5e1000'
    'mlx5_core 0000:0c:00.0: poll_health:971:(pid 0): Fatal error 1 detected'
    'watchdog: BUG: soft lockup - CPU#7 stuck for 23s! [secret-name:4242]'
    'EXT4-fs (md0): Remounting filesystem read-only'
)

test_only_a_devices_fresh_fatal_message_is_hardware() {
    scenario '* count 2'
    with_log host-setup fresh "${FAULTS[@]}"
    expect hardware 'nvme1'
    expect_json '[.findings[] | .id + " " + .verdict] | sort ==
        ["adapter hardware", "disk hardware", "disk warn", "kernel-fault warn", "machine-check hardware"]'
    expect_no_text out secret-name
    with_log host-setup old "${FAULTS[@]}"
    expect warn 'before the run'
    expect_json '.findings | length == 5'
    put proc/uptime '200000.00 1.00'
    host warn 'read-only.*md0'
    expect_json '.findings | length == 1'
}

# in_mount OPTIONS SCRIPT: runs the script on a new tmpfs, and then the check there.
in_mount() {
    unshare --mount true 2>/dev/null || skip "mounts need root"
    scenario
    mkdir -p small
    # shellcheck disable=SC2016 # for the inner shell
    capture unshare --mount sh -c 'mount -t tmpfs -o "$1" none small && cd small && eval "$2" &&
        shift 2 && "$@" && ls -A >../left' - "$1" "$2" \
        "$TPV_COMMAND" --format=json --sysroot="$PWD/root" --checks=host-setup "${@:3}"
}

test_a_working_folder_without_room_only_warns() {
    in_mount size=64m :
    expect pass
    [[ ! -s left ]] || fail "the probe left a file"
    in_mount size=64k 'head -c 64k /dev/zero >filler'
    expect warn 'working folder .*/small is full'
    in_mount size=64m,nr_inodes=1 :
    expect warn 'no more files'
    in_mount size=1m :
    expect warn 'nearly full'
    in_mount ro :
    expect warn 'small is read-only'
}

test_a_full_output_folder_stops_the_job() {
    local fill='head -c 64k /dev/zero >filler' node
    in_mount size=64k "$fill && exec 2>errors && cd .."
    expect setup 'output folder .*/small is full'
    node=$(jq -r '.ranks[0].node' out)
    TP_VALIDATE_PLUGIN_OUTPUT="$node $PWD/small/slurm-%j.out" in_mount size=64k "$fill && cd ../root"
    expect setup 'output folder .*/small is full'
    TP_VALIDATE_PLUGIN_OUTPUT="other $PWD/small/slurm-%j.out" in_mount size=64k "$fill && cd ../root"
    expect pass
}

# A FUSE mount whose server, this shell, never reads a request.
test_a_mount_that_never_answers_is_setup() {
    { [[ -w /dev/fuse ]] && unshare --mount true; } 2>/dev/null || skip "FUSE needs root"
    in_mount size=64m :
    export TP_VALIDATE_PLUGIN_OUTPUT
    TP_VALIDATE_PLUGIN_OUTPUT="$(jq -r '.ranks[0].node' out) $PWD/small/dead/out"
    in_mount size=64m 'mkdir dead && exec 7<>/dev/fuse &&
        mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 none dead' \
        --threshold=folder-wait-seconds:0.5
    expect setup 'output folder .*/dead does not answer'
    expect_json '[.findings[].id] == ["job-folder"]'
}

run_tests
