#!/usr/bin/env bash
# Xids from the kernel log and from NVML's events.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

XID='NVRM: Xid (PCI:0000:1a:00):'
LOADED='NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.65.06'

# log old|fresh MESSAGE...: a fresh record is dated a little ahead, and so falls within the run.
log() {
    local micros=1000 uptime
    read -r uptime _ </proc/uptime
    [[ $1 == old ]] || micros=$((${uptime%.*} + 120))000000
    shift
    put dev/kmsg "${@/#/4,100,$micros,-;}"
    examine xids
}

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
