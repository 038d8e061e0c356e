#!/usr/bin/env bash
# replay-captures.sh FOLDER: judges nvidia-smi's and the kernel's output from other sites' machines.
# The captures are not ours to distribute, so this is in no suite.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/lib.sh"

captures=$(realpath -e "${1:?name the folder of captures}") || exit 2

# replay FILE [SECTION]
replay() {
    scenario "$(awk -v section="${2:-}" -f "$TPV_SOURCE/tests/standins/nvml/from-smi.awk" \
        "$captures/$1")" "* count $(grep -m 1 'Attached GPUs' "$captures/$1" | tr -dc 0-9)"
    examine gpu-state
}

test_a10_with_a_pending_remap_needs_only_a_reset() {
    replay smi-q-a10-535.129.03.txt
    expect hardware '07:00.0.*remap is pending; Reset'
    expect_json '.findings | length == 1'
}

test_eight_braked_h100s_point_to_the_nodes_power() {
    replay smi-q-8xh100-535.161.08.txt
    expect hardware "power brake.*all 8 GPUs.*node's power delivery"
    expect_json '[.findings[].gpus | length] == [8]'
}

test_healthy_cards_pass_idle_and_loaded() {
    local card section
    for card in h100 h200 h200-mig; do
        for section in idle load; do
            replay "smi-$card-590.48.01.txt" $section
            expect pass
        done
        expect_text scenario 'processes [0-9]+,[0-9]+,[0-9]+'
        examine gpu-state --expect-nvlinks=18
        expect pass "$([[ $card == *mig ]] && echo 'remap-pending skipped.*MIG is on' || echo 'expects 18')"
    done
}

test_five_lines_of_xid_119_are_one_finding() {
    scenario '* count 2' '1 pci 00000000:9B:00.0'
    mkdir root/dev
    cat "$captures/dmesg-xid-119.log" >root/dev/kmsg
    examine xids
    expect hardware '9b:00.0.*Xid 119.*Reset'
    expect_json "[.findings[].gpus] == [[\"$(uuid 1)\"]]"
    expect_no_text out 'nvidia-smi|cache_mgr_main|gpud'
    printf '\n%s\n' '[Sun Feb 23 17:00:00 2025] NVRM: loading NVIDIA UNIX x86_64' >>root/dev/kmsg
    examine xids
    expect pass
}

test_the_infiniband_tree_warns_of_one_saturated_counter() {
    scenario
    mkdir -p root/sys/class/infiniband
    tar -xf "$captures/sys-class-infiniband-h100.tar.gz" -C root/sys/class/infiniband \
        --strip-components=1
    examine infiniband
    expect warn 'link_downed of mlx5_1'
    expect_json '.findings | length == 1'
    examine infiniband --expect-ports="$(printf 'mlx5_%s:400,' 0 1 4 5 6 7 8 9)mlx5_bond_0:200"
    expect warn 'link_downed of mlx5_1'
}

run_tests
