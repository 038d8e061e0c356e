#!/usr/bin/env bash
# Every NVML rule through the real collector: failing, and with its healthy look-alike.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

card=('* name NVIDIA_L40S' '* field.91 0' '* fabric 0')
quad=('* count 4' '* name NVIDIA_H100_80GB_HBM3' '* remote-type 0' '* fabric 0')
blackwell=('* name NVIDIA_B200' '* field.16'{1,2,3}' !3' '* field.21'{3,4,5}' 0')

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

known_to_the_module() {
    put proc/driver/nvidia/gpus/0000:1a:00.0/information 'Device Minor: 0'
    put proc/driver/nvidia/gpus/0000:2a:00.0/information 'Device Minor: 1' "$@"
}

test_a_gpu_that_never_started_is_missed() {
    scenario
    known_to_the_module
    with_log gpu-state old 'NVRM: GPU 0000:2a:00.0: RmInitAdapter failed! (0x62:0x65:1000)'
    expect hardware '0000:2a:00.0 that NVML does not list: the driver failed to start it'
    SLURM_JOB_ID=5 SLURM_JOB_GPUS=0 examine gpu-state
    expect pass
    SLURM_JOB_ID=5 SLURM_JOB_GPUS=0,1 examine gpu-state
    expect hardware 'Slurm allocated it.*0000:2a:00.0'
    rule pass '' '* count 2'
    rule untested 'no GPU' '* count 0'
    rm root/dev/kmsg
    rule warn '0000:2a:00.0 that NVML does not list'
    mv root/proc/driver/nvidia/gpus/0000:1a:00.0 aside # now the lists have nothing in common
    rule pass ''
    mv aside root/proc/driver/nvidia/gpus/0000:1a:00.0
    known_to_the_module 'GPU Excluded: Yes'
    rule pass ''
    known_to_the_module
    put dev/nvidiactl
    rule pass ''
}

test_a_gpu_that_was_gone_when_the_driver_loaded_is_missed() {
    local probe=('NVRM: The NVIDIA GPU 0000:2a:00.0' 'NVRM: (PCI ID: 10de:2330) installed in this system has'
        'NVRM: fallen off the bus and is not responding to commands.')
    scenario
    with_log gpu-state old "${probe[@]}" 'NVRM: loading NVIDIA UNIX'
    expect hardware '0000:2a:00.0.*fallen off the bus'
    with_log gpu-state old "${probe[@]}" 'NVRM: loading NVIDIA UNIX' 'NVRM: loading NVIDIA UNIX'
    expect pass
}

test_an_unknown_error_is_a_lost_gpu_if_the_bus_agrees() {
    known_to_the_module
    rule hardware '2a:00.0.*bus does not show it' '* count 2' '1 handle !999'
    rule untested 'error 999' '* count 2' '* handle !999'
    plug 0000:2a:00.0
    put "$device/config" $'\xde\x10'
    rule untested 'error 999' '* count 2' '1 handle !999'
    put "$device/config" $'\xff\xff'
    rule hardware 'does not answer on the bus' '* count 2' '* handle !999'
}

test_mig_without_instances_is_named() {
    rule setup '2a:00.0.*MIG is on.*-mig 0' '* count 2' '1 mig 1 0'
}

test_recovery_action() {
    rule hardware 'Reset the GPU' '* field.230 1'
    rule hardware 'Reboot the node' '* field.230 2'
    rule hardware 'Stop all work' '* field.230 4'
    rule setup 'IMEX.*nvidia-imex' '* field.230 5'
    rule hardware 'Stop all work' '* field.230 !3' '* field.226 0' '* field.227 1'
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
    rule hardware 'x8 of x16' '* width 8' '* generation 3'
    rule warn 'generation 1 of 5' '* generation 1'
    rule warn 'idle' "${card[@]}" '* count 2' '0 width 8' '* generation 1'
    rule pass '' '* width 8' '* max-width 8'
    rule pass '' '* name NVIDIA_RTX_A6000' '* remote-type 0' '* fabric 0' '* generation 1'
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

test_missing_lanes_need_a_witness() {
    rule warn 'x8 of x16.*pcie-lanes' "${card[@]}" '* width 8'
    examine gpu-state --threshold=pcie-lanes:16
    expect hardware 'fewer than the site expects'
    examine gpu-state --threshold=pcie-lanes:8
    expect pass
    rule hardware 'same model has more' "${card[@]}" '* count 2' '1 width 8'
    plug 0000:00:01.0 0000:1a:00.0
    put "$device/max_link_width" 8
    rule pass '' "${card[@]}" '* width 8'
}

full_a_virtual_machine_may_give_a_card_eight_lanes() {
    rule pass '8 PCIe lanes' "${card[@]}" '* width 8' '* virtualization 1'
    rule warn 'x8 of x16 in a virtual' "${card[@]}" '* count 2' '1 width 8' '* virtualization 1'
    rule warn 'x2 of x16' "${card[@]}" '* width 2' '* virtualization 1'
    rule hardware 'x8 of x16' '* width 8' '* virtualization 1'
}

full_beside_a_grace_cpu_only_one_lane_is_by_design() {
    rule pass '' '* width 1' '* generation 4' '* field.171 1'
    rule hardware 'x8 of x16' '* name NVIDIA_GB300' '* width 8' '* field.171 1'
    rule hardware 'x1 of x16' '* width 1' '* field.171 0'
}

test_pcie_errors_count_by_growth() {
    rule warn '80000 corrected PCIe errors' '* field.173 0 80000'
    rule hardware '1 fatal PCIe error' '* field.180 0 1'
    rule pass '' '* field.173 90000' '* field.180 2'
}

full_the_times_of_slowdown_have_other_fields_in_each_driver() {
    rule warn 'power brake was active' '* driver 580.65.06' '* field.253 0 400000000'
    rule pass '' '* driver 580.65.06' '* field.271 0 400000000' '* field.253 0'
    rule pass '' '* driver 590.48.01' '* field.253 0 400000000'
    put sys/module/nvidia/version 570.86.15
    rule pass 'part of slowdown skipped' '* field.253 0 400000000'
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
    rule hardware 'went down.*link 2;' '* remote-type 0' '* field.165.2 1 0'
}

test_a_dead_switch_needs_no_other_witness() {
    local a100=('* count 2' '* name A100-SXM4-80GB' '* field.91 12' '* fabric 0')
    rule hardware '10 of 12.*NVSwitch board wires 12' "${a100[@]}" '* field.165.'{0,1}' 0'
    rule warn '10 of 12' "${a100[@]}" '* field.165.'{0,1}' 0' '* virtualization 1'
    rule pass 'all of this model' "${a100[@]}" '* name A800-SXM4-80GB' '* field.165.'{8..11}' 0'
}

test_links_that_may_still_be_training_drain_nothing() {
    LINK_WAIT=30 rule pass '' '* field.165.17 0 1'
    rule untested 'still be training' '* count 2' '1 field.165.17 0' '1 fabric 2'
    put proc/uptime '40.12 100.00'
    rule untested 'still be training' '* field.165.17 0'
    examine gpu-state --expect-nvlinks=18
    expect untested 'site expects 18.*training'
    put proc/uptime '4000.12 100.00'
    LINK_WAIT=0.2 rule hardware 'link 17;' '* field.165.17 0'
}

test_a_board_of_four_is_not_taken_for_bridged_cards() {
    local cut=('* field.165.'{12..17}' 0')
    rule hardware '12 of 18.*this model on the board have 18' "${quad[@]}" {0,1}' field.165.'{0..5}' 0'
    expect_json '[.findings[].gpus[]] | length == 2'
    rule warn '12 of 18' "${quad[@]}" '* count 3' "${cut[@]}"
    rule warn '12 of 18' "${quad[@]}" '* name NVIDIA_H100' "${cut[@]}" '* remote 0:2A:00.0' \
        '* remote.7 0:3A:00.0'
    rule pass '' "${quad[@]}"
    rule pass 'not in use' "${quad[@]}" '* name NVIDIA_H200_NVL' {2,3}' field.165 0'
}

test_links_down_without_evidence_do_not_fail() {
    local spare=('* field.165.'{12..17}' 0')
    rule warn '17 of 18 NVLinks' '* remote-type 0' '* field.165.4 0'
    rule pass 'bridged' '* count 2' '* remote-type 0' "${spare[@]}"
    rule pass 'bridged' '* count 3' '* remote-type 0' "${spare[@]}" '2 field.165 0'
    rule warn '17 of 18' '* count 2' '1 name Other' '1 remote-type 0' '1 field.165.4 0'
    rule pass '' '* count 2' '1 field.165 2' '1 link 0'
    rule pass 'MIG is on' '* mig 1' '* field.165 0'
    rule pass 'shows no links' '* field.91 0' '* fabric !3'
}

test_unwired_cards_are_judged_by_what_the_site_expects() {
    rule pass 'NVLink is not in use' '* name A100' '* field.91 12' '* field.165 0' '* fabric 0'
    rule warn 'peers talk over PCIe' '* count 2' '* name A100-SXM4' '* field.165 0' '* fabric 0'
    rule pass 'not in use' '* count 2' '* name A100_80GB_PCIe' '* field.165 0' '* fabric 0'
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

test_nvlink_5_has_counters_of_its_own() {
    rule hardware 'symbol errors.*link 4;' "${blackwell[@]}" '* field.221.4 0 5000'
    rule warn 'corrected.*link 4;' "${blackwell[@]}" '* field.219.4 0 5000'
    rule warn 'bit error rate on link 2;' "${blackwell[@]}" '* field.222.2 0x309'
    rule warn 'in the past on link 14;' "${blackwell[@]}" '* field.213.14 500'
    rule warn 'in the past on link 3;' "${blackwell[@]}" '* field.214.3 1'
    rule pass '' "${blackwell[@]}" '* field.214 1' '* field.219 7 9' '* field.22'{0,2}' 0xfff'
}

test_fabric() {
    rule setup 'not started.*Fabric Manager' '* fabric 1'
    rule setup 'not started' '* fabric !25' '* old-fabric 1'
    rule setup 'has failed' '* fabric-status 999'
    rule pass '' '* fabric 0' '* fabric-status 999'
    LINK_WAIT=30 rule pass '' '* fabric 2 2 3'
    rule hardware 'degraded' '* fabric-health 0x1a9'
    rule hardware 'degraded' '* fabric-health 0x1a9' '* fabric-version 0x3000028'
    rule hardware 'unhealthy' '* fabric-health 0x19a'
    rule setup 'configuration' '* fabric-health 0x2aa'
    rule pass '' '* fabric-health 0x1aa'
    LINK_WAIT=30 rule pass '' '* fabric-health 0x1a6 0x16a 0x1aa'
    rule setup 'no partition' '* fabric-health 0x21aa'
    rule pass '' '* fabric-health 0x11aa' '* fabric-version 0x3000028' '* fabric-summary 1'
}

test_a_bad_summary_of_the_fabric_warns() {
    nm -D "$NVML_FOLDER/libnvidia-ml.so.1" | grep GetRepairStatus || skip "nvml.h is too old"
    rule warn 'limited capacity' '* fabric-version 0x3000028' '* fabric-summary 3'
}

test_a_registration_that_stays_in_progress_is_the_fabric_managers() {
    rule setup 'Fabric Manager does not answer' '* count 2' '* fabric 2'
    put proc/uptime '40.12 100.00'
    rule untested 'Try again' '* count 2' '* fabric 2'
    put proc/uptime '1728000.00 100.00'
    rule setup 'other GPUs have registered' '* count 2' '1 fabric 2'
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
