#!/usr/bin/env bash
# Xids from the kernel log and from NVML's events.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

XID='NVRM: Xid (PCI:0000:1a:00):'
LOADED='NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.65.06'

log() { with_log xids "$@"; }

test_a_fresh_fatal_xid_is_hardware() {
    scenario
    log fresh "$XID 45, pid=7, Ch 08" "$XID 119, pid=7, name=python, Timeout" "$XID 119, again"
    expect hardware 'Xid 119.*Reset'
    expect_json "[.findings[].gpus] == [[\"$(uuid 0)\"]]"
    log fresh "$XID 48, DBE" "$XID 79, pid='<unknown>', GPU has fallen off the bus."
    expect hardware 'Xid 79.*Reboot'
    log fresh "$XID 54, Auxiliary power"
    expect hardware 'power cables'
    log fresh "$XID 149, NETIR_LINK_EVT Fatal XC0 i0 Link 00"
    expect hardware 'Xid 149'
}

test_falling_off_the_bus_needs_no_xid() {
    scenario
    log fresh 'NVRM: GPU 0000:1a:00.0: GPU has fallen off the bus.'
    expect hardware Reboot
    log fresh 'NVRM: The NVIDIA GPU 0000:1a:00.0' \
        'NVRM: (PCI ID: 10de:26b5) installed in this system has' \
        'NVRM: fallen off the bus and is not responding to commands.'
    expect hardware Reboot
}

test_look_alikes_do_not_fail() {
    scenario
    log fresh "$XID "{13,31,43,63,68,69,92,94,154}", pid=7"
    expect pass
    log fresh 'NVRM: Xid (PCI:0000:2a:00): 79, another GPU' "audit: name=$XID 79, forged"
    expect pass
    log fresh "$XID 145, name=Fatal, RLW_RXPIPE Nonfatal XC0"
    expect warn 'Xid 145'
    log fresh "$XID 45, Ch 08"
    expect warn 'Xid 45'
}

test_an_old_xid_needs_the_live_state_to_agree() {
    scenario
    log old "$XID 119, Timeout"
    expect warn 'before the run'
    examine xids --waive=old-xid
    expect pass 'waived old-xid'
    scenario '* field.230 1'
    examine xids
    expect hardware 'has not recovered'
    log old "$XID 119, Timeout" "$LOADED"
    expect pass
    log old "$XID 119, name=$LOADED"
    expect hardware
}

full_the_newer_fatal_xids_are_hardware() {
    local code
    scenario
    for code in 151 167 169 173; do
        log fresh "$XID $code, details"
        expect hardware "Xid $code"
    done
}

test_xid_74_is_judged_by_its_registers() {
    local link="$XID 74, pid='<unknown>', NVLink: error detected on link 3"
    scenario '* xid !10 74 !10'
    log fresh "$link(0x40000001, 0x0, 0x0, 0x0, 0x100000, 0x0, 0x0)"
    expect warn 'Xid 74'
    scenario
    log fresh "$link(0x1, 0x0, 0x0, 0x0, 0x300000, 0x0, 0x0)"
    expect hardware 'Xid 74'
    log fresh "$link(0x1, 0x0)"
    expect hardware 'Xid 74'
}

full_a_clean_up_is_as_grave_as_its_cause() {
    scenario
    log fresh "$XID 45, pid=7, Ch 08 caused by previous Xid 31"
    expect pass
    log fresh "$XID 45, pid=7, Ch 08 caused by previous Xid 48"
    expect hardware 'Xid 48'
    log fresh "$XID 45, pid=7, Ch 08 caused by previous Xid 74"
    expect warn 'Xid 45'
}

test_old_xids_that_are_not_fatal_are_notes() {
    scenario
    log old "$XID 45, Ch 08" "$XID 145, RLW_SRC_TRACK Nonfatal XC0" "$XID 162, smoothing is back"
    expect pass 'before the run .* asks for no action'
}

test_an_old_xid_is_forgiven_once_its_recovery_is_done() {
    local fault="$XID 119, Timeout" change="$XID 154, GPU recovery action changed from"
    local asked="$change 0x0 (None) to 0x1 (GPU Reset Required)"
    scenario
    log old "$fault" "$asked"
    expect pass 'recovered from Xid 119'
    log old "$fault" "$asked" "$change 0x1 (GPU Reset Required) to 0x0 (None)" "$fault"
    expect warn 'Xid 119'
    scenario '* xid !10 45 !10'
    log old "$fault" "$asked"
    expect warn 'Xid 45 during'
    scenario '* field.230 !3'
    examine xids
    expect warn 'Xid 119'
    scenario '* field.230 !3' '* field.226 1'
    examine xids
    expect hardware 'has not recovered'
}

test_a_dead_link_agrees_with_an_old_nvlink_xid() {
    local board=('* count 2' '* remote-type 0' '* fabric 0')
    scenario "${board[@]}" '* field.165.0 0'
    log old "$XID 74, NVLink: fatal error detected on link 0(0x10000, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)"
    expect hardware 'Xid 74.*has not recovered'
    scenario "${board[@]}" '* field.165.'{12..17}' 0'
    examine xids
    expect warn 'Xid 74'
}

test_an_nvswitchs_errors_are_the_nodes() {
    local switch='nvidia-nvswitch2: SXid (PCI:0000:c6:00.0):'
    local fatal="$switch 20034, Fatal, Link 30 LTSSM Fault Up" lesser="$switch 12028, Non-fatal, Link 32"
    scenario '* count 2'
    log fresh "$lesser" "$fatal" "$switch 20034, Severity 1 Engine instance 30"
    expect hardware 'nvswitch2.*20034, Fatal, Link 30.*Reset'
    expect_json '[.findings[] | [.id, .verdict, .gpus]] == [["sxid", "hardware", []], ["sxid", "warn", []]]'
    log old "$fatal"
    expect warn 'before the run'
    log old "$fatal" "$LOADED" "$lesser"
    expect pass 'an NVSwitch error'
    log fresh "NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer0's postRxDetLinkMask failed!"
    expect warn 'failure to detect NVLinks'
}

test_events_stand_in_for_an_unreadable_log() {
    scenario '* xid !10 13 95 !10'
    examine xids
    expect hardware 'Xid 95 during the run'
    scenario '* xid 13 !10'
    examine xids
    expect pass 'kernel log is skipped'
    scenario '* events !3'
    examine xids,gpu-state
    expect_json '.verdict == "pass" and .checks[0].status == "skip"'
}

test_a_stuck_call_with_a_fresh_fatal_xid_is_hardware() {
    scenario '* rows hang' '* events hang'
    log fresh "$XID 119, Timeout"
    examine xids,gpu-state --timeout=6
    expect hardware 'Xid 119'
}

test_without_nvml_only_the_jobs_gpus_are_judged() {
    scenario '* init !999'
    put proc/driver/nvidia/gpus/0000:1a:00.0/information 'Device Minor: 0'
    put proc/driver/nvidia/gpus/0000:2a:00.0/information 'Device Minor: 1'
    log fresh "$XID 79, fell" "$XID 119, Timeout"
    expect hardware 'GPU at 0000:1a:00: Xid 79'
    SLURM_STEP_GPUS=0 examine xids
    expect hardware 'GPU at 0000:1a:00: Xid 79'
    SLURM_STEP_GPUS=1 CUDA_VISIBLE_DEVICES=0 examine xids
    expect untested
    log old "$XID 79, fell"
    expect untested
}

test_a_driver_that_hangs_at_the_start_is_hardware_with_a_fresh_fatal_xid() {
    export TP_VALIDATE_TIMEOUT=6 SLURM_JOB_GPUS=1
    scenario '* init hang'
    log fresh "$XID 119, Timeout"
    expect hardware 'GPU at 0000:1a:00 blocks the driver: Xid 119'
    log old "$XID 119, Timeout"
    expect untested nvmlInit_v2
}

run_tests
