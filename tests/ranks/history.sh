#!/usr/bin/env bash
# Root's runs with a history and metrics, on the stand-in NVML and a made-up machine.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

export SLURMD_NODENAME=n7
port=sys/class/infiniband/mlx5_0/ports/1

machine() {
    ((EUID == 0)) || skip "only root keeps a history"
    scenario "$@"
    put proc/sys/kernel/random/boot_id first
    put proc/uptime 9000
    put sys/module/nvidia/version 580.65.06
    put $port/state '4: ACTIVE'
    put $port/link_layer InfiniBand
    put $port/counters/link_downed 2
    printf '%s\n' "history = $PWD/history" "metrics = $PWD/%n.prom" 'drain = off' "sysroot = $PWD/root" \
        'checks = xids,gpu-state,infiniband' >site.conf
}

prolog() { validate --prolog --config=site.conf "$@"; }
history() { capture "$TPV_COMMAND" history --config=site.conf "$@"; }
expect_ids() { expect_json "[.findings[] | .id + \":\" + .verdict] == $1"; }

test_a_port_that_flapped_all_night_fails_in_the_morning() {
    machine
    prolog
    expect_ids '[]'
    put proc/uptime 40000
    put $port/counters/link_downed 9
    prolog
    expect_ids '["port-flaps:hardware", "counters-grew:warn"]'
    expect_json '.findings[0] | .adapters == ["mlx5_0"] and .evidence.flaps_per_day == 7'
    prolog
    expect_ids '[]'
    history n7
    expect_text out "0000:1a:00.0 is $(uuid 0), .*serial .*, driver [0-9]"
    expect_text out 'link_downed of mlx5_0:1 is 9$'
    expect_text out ' port-flaps \(hardware\): n7: port mlx5_0:1 has lost its link 7 times'
}

test_counters_are_judged_by_their_rate_within_one_boot() {
    machine '* replays 10'
    prolog
    put proc/uptime 12600
    scenario '* replays 5000'
    prolog
    expect_ids '[]'
    scenario '* replays 9000'
    prolog
    expect_text out 'pcie_replays grew by 4000 since the previous test'
    put proc/sys/kernel/random/boot_id second
    scenario '* replays 90000'
    prolog
    expect_ids '[]'
}

test_an_xid_that_returns_after_two_reboots_is_hardware() {
    local boot
    machine
    put dev/kmsg '4,1,1000,-;NVRM: Xid (PCI:0000:1a:00): 120, GSP error'
    for boot in 1 2 3; do
        put proc/sys/kernel/random/boot_id $boot
        prolog
    done
    expect_ids '["xid-returns:hardware", "old-xid:warn"]'
}

test_wrong_data_again_and_again_is_hardware() {
    machine
    for _ in 1 2 3; do prolog --backend=host --checks=tp-allreduce --inject=corrupt,rank=1,once; done
    expect_ids '["repeat-suspect:hardware", "wrong-data-once:fail"]'
}

test_a_users_run_neither_reads_nor_writes_it() {
    machine
    validate --config=site.conf
    [[ ! -e history && ! -e n7.prom ]] || fail "it kept a record"
    prolog
    [[ $(stat -c %U:%a history history/n7.history | xargs) == 'root:755 root:644' ]] || fail "$(ls -la history)"
    chmod 777 history
    prolog
    expect_text out 'others than root can write'
}

expect_unusable() {
    prolog
    expect_status 0
    expect_ids '["history-unusable:warn"]'
    expect_text out "$1"
    expect_text n7.prom '^tp_validate_last_history_usable 0$'
    capture "$TPV_COMMAND" doctor --config=site.conf
    expect_text out "^problem +history +.*$2"
}

test_damage_is_set_aside_and_loses_no_record() {
    machine
    prolog
    { head -c 300 /dev/urandom && echo && echo rubbish; } >>history/n7.history
    expect_unusable 'was damaged' 'n7.damaged, and then remove it'
    expect_text history/n7.damaged rubbish
    rm history/n7.damaged
    prolog
    expect_ids '[]'
    history n7 --format=json
    expect_json '.[0] | .unread_lines == 0 and ([.events[] | select(.kind == "run")] | length) == 3'
}

test_a_full_or_read_only_folder_drains_nothing() {
    machine
    mkdir history
    mount -t tmpfs -o size=8k,mode=755 none history || skip "tmpfs cannot be mounted"
    trap 'umount history' EXIT
    prolog
    cp history/n7.history before
    truncate -s %"$(getconf PAGESIZE)" history/n7.history
    head -c 1M /dev/zero >history/filler || true
    expect_unusable 'No space left' 'is full'
    mount -o remount,ro history
    expect_unusable 'Read-only' read-only
    cmp -n "$(wc -c <before)" before history/n7.history
}

test_a_folder_that_hangs_is_left_behind() {
    machine
    prolog
    exec 8<history/n7.history
    flock 8
    prolog 8<&-
    expect_text out 'did not answer within'
    expect_ids '["history-unusable:warn"]'
}

test_the_first_format_still_opens() {
    machine
    install -D -m 644 "$TPV_SOURCE/tests/data/n7.history" history/n7.history
    sed 's/hardware/warn/; /action/d' history/n7.history >history/n12.history
    history n7 --format=json
    expect_json '.[0] | .unread_lines == 0 and [.events[].kind] == ["counter", "gpu", "rate", "run", "counter", "run", "finding", "action"]
        and .events[1].serial == "1650123456789" and .events[7].time == "2027-01-01T00:10:01Z"'
    history --since=2026-12-31 --format=json
    expect_json '[.[] | [.node, .drains, .hardware, .warn, .gravest]] == [["n7", 1, 1, 0, "port-flaps"], ["n12", 0, 0, 1, "port-flaps"]]'
    history 'n[7-8]' --since 2027-01-01T00:10:01Z
    [[ $(grep -c . out) == 3 ]] || fail "it does not start then"
    expect_text out '^n8 has no history'
    history 'n[' && expect_status 2
    history --since=lately && expect_status 2
}

test_metrics_keep_each_kind_of_run_and_show_a_typo() {
    machine
    SLURM_SCRIPT_CONTEXT=health_check prolog
    sed -i '1i levle = quick' site.conf
    SLURM_SCRIPT_CONTEXT=prolog_slurmd SLURM_JOB_GPUS=0 prolog
    expect_text n7.prom '^tp_validate_last_exit_status\{when="prolog"\} 5$'
    expect_text n7.prom '^tp_validate_last_exit_status\{when="health"\} 0$'
    sed -i 1d site.conf
    prolog
    expect_text n7.prom '^tp_validate_verdict\{verdict="pass"\} 1$'
    expect_text n7.prom "^tp_validate_last_run_timestamp_seconds.when=.command.. ${EPOCHSECONDS:0:6}"
    command -v promtool >/dev/null || skip "promtool is not installed"
    promtool check metrics <n7.prom
    promtool test rules "$TPV_SOURCE/tests/data/alerts-test.yml"
}

run_tests
