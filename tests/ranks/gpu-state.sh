#!/usr/bin/env bash
# Every NVML rule through the real collector: failing, and with its healthy look-alike.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

test_a_healthy_card_passes_under_its_own_name() {
    rule pass 'retired-pages skipped \(not supported\)'
    expect_json ".ranks[0].gpu | .uuid == \"$(uuid 0)\" and .pci == \"0000:1a:00.0\""
    expect_json '.findings == [] and .checks[0].cases >= 12'
}

test_an_unusable_driver_is_never_a_pass_or_hardware() {
    rule setup 'not loaded' '* init !9'
    rule setup 'version mismatch' '* init !18'
    rule setup 'blocks access' '* handle !17'
    rule setup 'blocks access' '* ecc !17'
    rule untested 'nvmlInit_v2 fails with NVML error 999' '* init !999'
    rule untested 'no GPU' '* count 0'
    scenario
    examine gpu-state --nvml-library="$PWD/absent.so"
    expect untested 'cannot load NVML'
}

test_a_lost_gpu_is_hardware_whichever_call_says_so() {
    local key
    for key in init handle uuid ecc field.230 field.165.7 reasons fabric; do
        rule hardware 'lost.*Reboot' "* $key !15"
    done
    rule hardware 'requires a reset' '* rows !16'
    rule hardware 'power cables' '* handle !8'
    rule hardware 'lost' '* ecc 0 !15'
}

test_gpu_count_is_judged_only_outside_a_job() {
    scenario '* count 7'
    examine gpu-state --expect-gpus=8
    expect hardware 'has 7 GPUs, but the site expects 8'
    examine gpu-state --expect-gpus=7
    expect pass 'expects 7 GPUs'
    SLURM_JOB_ID=5 examine gpu-state --expect-gpus=8
    expect pass 'gpu-count skipped'
}

test_recovery_action() {
    rule hardware 'Reset the GPU' '* field.230 1'
    rule hardware 'Reboot the node' '* field.230 2'
    rule hardware 'Stop all work' '* field.230 4'
    rule warn 'peer traffic' '* field.230 3'
    rule hardware 'Reset the GPU' '* field.230 3 1'
    rule pass 'recovery-action skipped' '* field.230 !2'
}

test_ecc_and_sram() {
    rule hardware '2 uncorrected ECC errors' '* ecc 2'
    expect_json "[.findings[].gpus] == [[\"$(uuid 0)\"]]"
    rule hardware '1 uncorrected ECC error ' '* ecc 0 1'
    rule pass '' '* lifetime-ecc 4' '* corrected-ecc 50000000'
    rule pass 'ecc skipped' '* ecc !3'
    rule untested 'rule ecc' '* ecc !999'
    rule hardware 'SRAM' '* sram 1'
    rule pass '' '* sram-errors 3'
    rule pass 'sram-threshold skipped \(no permission\)' '* sram !4'
}

test_remapped_rows_and_repairs() {
    rule hardware 'remap has failed.*Replace' '* remap-failure 1'
    rule hardware '512 rows.*Replace' '* rows 512'
    rule hardware 'remap is pending.*Reset' '* remap-pending 1'
    rule hardware 'remap is pending' '* rows !13' '* field.144 1'
    rule pass '' '* rows 511' '* corrected-rows 600'
    rule pass 'remap-pending skipped' '* mig 2' '* rows !3'
    rule hardware 'repair is pending.*Reset' '* channel-repair 1'
    rule hardware 'repair is pending' '* tpc-repair 1'
    rule hardware 'unrepairable.*Replace' '* unrepairable 1'
}

test_retired_pages() {
    rule hardware '63 memory pages.*Replace' '* field.29 60' '* field.30 3'
    rule hardware '63 memory pages' '* pages-pending 0' '* pages.0 60' '* pages.1 3'
    rule hardware 'pending.*Reboot' '* field.31 1'
    rule hardware 'pending.*Reboot' '* pages-pending 1'
    rule pass '' '* field.29 60' '* field.30 2' '* field.31 0'
}

test_slowdown_must_hold() {
    rule hardware 'thermal.*cooling' '* reasons 0x48'
    expect_json '.findings | length == 1'
    rule hardware "power brake.*GPU's power supply" '* count 2' '1 reasons 0x88'
    rule hardware 'all 2 GPUs.*chassis' '* count 2' '* reasons 0x88'
    rule warn 'for a moment' '* reasons 0x8 0x8 0x8 0x1'
    rule warn 'software thermal' '* reasons 0x20'
    rule warn 'power brake was active for 0.5 s' '* field.271 7 500000007'
    rule pass '' '* reasons 0x117' '* field.270 123456789'
}

test_pcie() {
    rule hardware 'x8 of x16' '* width 8'
    rule warn 'idle' '* width 8' '* generation 1'
    rule pass '' '* width 8' '* max-width 8'
    rule pass '' '* generation 1'
    rule hardware '81 PCIe replays' '* replays 9 90'
    rule hardware '81 PCIe replays' '* replays !3' '* field.94 9 90'
    rule warn '32 PCIe replays' '* replays 9 41'
    rule warn '17 PCIe replays' '* replays 0 17' '* max-generation 4' '* generation 4'
    rule pass '' '* replays 9 40'
    rule pass '' '* replays 5000'
    rule pass '' '* replays 5000 0'
}

test_a_narrow_slot_is_no_fault() {
    put sys/devices/bridge/max_link_width 8
    mkdir -p root/sys/devices/bridge/gpu root/sys/bus/pci/devices
    ln -s ../../../devices/bridge/gpu root/sys/bus/pci/devices/0000:1a:00.0
    rule pass '' '* width 8'
    rule hardware 'x4 of x8' '* width 4'
}

test_lanes_missing_by_design_drain_nothing() {
    rule warn 'x8 of x16 in a virtual machine' '* width 8' '* virtualization 1' '* field.91 0'
    rule hardware 'x8 of x16' '* width 8' '* virtualization 1'
    rule pass '' '* width 1' '* field.171 1'
    rule hardware 'x1 of x16' '* width 1' '* field.171 0' '* virtualization 0' '* field.91 0'
}

test_one_downed_link_on_a_switch_board_names_gpu_and_link() {
    local v100=('* count 8' '* name Tesla_V100' '* field.91 6' '* fabric 0')
    rule hardware '5 of 6 NVLinks.*link 4;' "${v100[@]}" '3 field.165.4 0'
    expect_json "[.findings[].gpus] == [[\"$(uuid 3)\"]]"
    rule hardware 'link 4;' "${v100[@]}" '* field.91 !3' '* field.165 !3' '3 link.4 0' \
        '* link.0 1' '* link.1 1' '* link.2 1' '* link.3 1' '0 link.4 1' '* link.5 1'
    rule hardware '0 of 6 NVLinks' "${v100[@]}" '3 field.165 0'
    rule hardware 'link 4;' "${v100[@]}" '3 field.165.4 0' '* remote-type !13' '* field.147 6'
    rule hardware 'board have 6' "${v100[@]}" '3 field.91 5'
    rule hardware 'went down.*link 2;' '* field.165.2 1 0'
}

test_links_down_without_evidence_do_not_fail() {
    local spare=('* field.165.'{12..17}' 0')
    rule warn '17 of 18 NVLinks' '* field.165.4 0'
    rule pass 'bridged' '* count 2' '* remote-type 0' "${spare[@]}"
    rule warn '12 of 18' "${spare[@]}"
    rule warn 'PCIe' '* count 3' '* remote-type 0' "${spare[@]}" '2 field.165 0'
    rule warn '17 of 18' '* count 2' '1 name Other' '1 field.165.4 0'
    rule pass '' '* count 2' '1 field.165 2' '1 link 0'
    rule pass 'MIG is on' '* mig 1' '* field.165 0'
    rule pass 'shows no links' '* field.91 0' '* fabric !3'
}

test_unwired_cards_are_judged_by_what_the_site_expects() {
    rule pass 'NVLink is not in use' '* name A100' '* field.91 12' '* field.165 0' '* fabric 0'
    rule warn 'peers talk over PCIe' '* count 2' '* field.165 0' '* fabric 0'
    examine gpu-state --expect-nvlinks=18
    expect hardware 'the site expects 18.*bridges'
    expect_json '[.findings[].gpus[]] | length == 2'
    examine gpu-state --expect-nvlinks=0
    expect pass
    scenario '* field.91 0'
    examine gpu-state --expect-nvlinks=18
    expect warn 'shows none'
}

test_links_to_a_card_with_mig_on_may_be_down() {
    local mixed=('* count 4' '* field.91 12' '3 mig 1' '* field.165.'{8..11}' 0')
    scenario "${mixed[@]}" '* remote-type 0'
    examine gpu-state --expect-nvlinks=12
    expect warn 'MIG on'
    scenario "${mixed[@]}"
    examine gpu-state --expect-nvlinks=12
    expect hardware 'the site expects 12'
}

test_a_counter_that_moves_is_watched_for_a_second() {
    rule hardware 'many NVLink CRC' '* field.163.0 0 2 1000000'
    rule hardware '500 PCIe replays' '* replays 0 2 500'
    rule pass ''
    expect_json '.checks[0].seconds >= 0.01'
}

test_nvlink_errors_count_only_by_growth() {
    rule hardware 'replays or recoveries.*link 3;' '* field.161.3 10 11'
    rule hardware 'link 5;' '* field.162.5 0 1'
    rule hardware 'many NVLink CRC' '* field.163.0 0 1000000'
    rule warn 'a few NVLink CRC' '* field.163.0 0 99'
    rule hardware 'link 17;' '* field.16'{1,2,3}' !3' '* field.215 4' '* field.215.17 4 5'
    rule hardware 'link 1;' '* field.16'{1,2,3}' !3' '* link-errors 0' '* link-errors.0.1 0 3'
    rule pass '' '* field.161 900' '* field.162 12' '* field.163 70000'
}

test_fabric() {
    rule setup 'not started.*Fabric Manager' '* fabric 1'
    rule setup 'not started' '* fabric !25' '* old-fabric 1'
    rule setup 'has failed' '* fabric-status 999'
    rule pass '' '* fabric 0' '* fabric-status 999'
    rule pass '' '* fabric 2 2 3'
    rule hardware 'degraded' '* fabric-health 0x1a9'
    rule hardware 'degraded' '* fabric-health 0x1a9' '* fabric-version 0x3000028'
    rule hardware 'unhealthy' '* fabric-health 0x19a'
    rule setup 'configuration' '* fabric-health 0x2aa'
    rule pass '' '* fabric-health 0x1aa'
    rule pass '' '* fabric-health 0x1a6 0x16a 0x1aa'
}

test_a_fabric_that_never_settles_is_untested() {
    scenario '* count 2' '0 fabric 2' '1 fabric-health 0x1a6'
    examine gpu-state
    expect untested 'in progress'
    expect untested 'in recovery'
}

test_waivers_and_thresholds_show_in_the_report() {
    scenario '* remap-pending 1' '* rows 8'
    examine gpu-state --waive=remap-pending
    expect pass 'waived remap-pending: a row remap is pending'
    examine gpu-state --waive=remap-pending --threshold=remapped-rows:8
    expect hardware '8 rows.*limit is 8'
    expect_json '.checks[0].detail | test("threshold remapped-rows is set to 8")'
}

test_ranks_that_share_a_card_report_it_once() {
    scenario '* ecc 1'
    examine gpu-state --ranks=3
    expect hardware
    expect_json '.findings | length == 1'
}

test_gpu_state_alone_ignores_running_jobs() {
    rule pass '' '* processes 4000001,4000002'
}

test_a_foreign_process_on_a_jobs_gpu_is_a_leftover() {
    export SLURM_JOB_ID=5 SLURM_JOB_GPUS=1 TP_VALIDATE_THRESHOLD=leftover-wait-seconds:0
    rule setup 'process 4000001' '* count 2' '1 processes 4000001'
    expect_json "[.findings[].gpus] == [[\"$(uuid 1)\"]]"
    rule pass '' '* count 2' '0 processes 4000001'
    SLURM_SHARDS_ON_NODE=2 rule pass '' '* count 2' '1 processes 4000001'
    put proc/4000001/cgroup 0::/job_5/step_0
    rule pass '' '* count 2' '1 processes 4000001'
}

test_an_old_driver_loses_only_the_rules_it_lacks() {
    local old=--nvml-library=$NVML_FOLDER/libnvidia-ml-old.so.1
    scenario '* field !2' '* sram 1' '* unrepairable 1'
    examine gpu-state "$old"
    expect pass 'sram-threshold skipped \(not in this driver\)'
    scenario '* field !2' '* reasons 0x80'
    examine gpu-state "$old"
    expect hardware 'power brake'
}

test_a_call_that_never_returns_is_untested_and_named() {
    scenario '* rows hang'
    examine gpu-state --timeout=6
    expect untested nvmlDeviceGetRemappedRows
    scenario '* init hang'
    examine gpu-state --timeout=3
    expect untested nvmlInit_v2
}

test_nothing_more_is_asked_of_a_card_that_timed_out() {
    rule untested 'nvmlDeviceGetTotalEccErrors fails' '* ecc !10' '* rows hang'
}

run_tests
