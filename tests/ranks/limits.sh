#!/usr/bin/env bash
# A limit, a pause or a mistake of the site's is not the machine's fault.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

host() { validate --backend=host "$@"; }

# in_ranks STATEMENTS: a library for LD_PRELOAD that runs them as each rank's program is loaded.
in_ranks() {
    cc -D_GNU_SOURCE -shared -fPIC -o in-ranks.so -x c - <<SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
__attribute__((constructor)) static void start(void)
{
    if (strncmp(program_invocation_name, "tpv-rank-", 9) == 0) { $1 }
}
SOURCE
    export LD_PRELOAD=$PWD/in-ranks.so ASAN_OPTIONS=verify_asan_link_order=0
}

test_a_mistyped_option_never_fails_a_prolog() {
    local spelling
    for spelling in --prolog=yes --PROLOG=1 '--prolog true' --prolgo --prolog=yse -prolog; do
        # shellcheck disable=SC2086 # may be two words
        capture "$TPV_COMMAND" --levle=quick $spelling
        expect_status 0
        expect_text err levle
    done
    SLURM_SCRIPT_CONTEXT=prolog_slurmd capture "$TPV_COMMAND" --levle=quick
    expect_status 0
    capture "$TPV_COMMAND" --levle=quick --prolog=no
    expect_status 2
}

test_a_rank_that_cannot_be_loaded_is_untested() {
    in_ranks '_exit(127);'
    host --level=quick
    expect_status 5
    expect_json '.findings[0].message | test("could not be loaded.*status 127")'
}

test_a_kill_at_the_memory_limit_blames_nobody() {
    local cgroup file
    for cgroup in 0::/job/step/task 4:memory:/job; do
        file=sys/fs/cgroup/job/step/memory.events
        [[ $cgroup == 0:* ]] || file=sys/fs/cgroup/memory/job/memory.oom_control
        put proc/self/cgroup "$cgroup"
        put "$file" 'oom_kill_disable 0' 'oom_kill 3'
        in_ranks "if (program_invocation_name[9] == '1') {
            FILE *events = fopen(\"root/$file\", \"w\");
            fputs(\"oom 9\\noom_kill 4\\n\", events); fclose(events); raise(SIGKILL); }"
        host --level=quick --sysroot="$PWD/root"
        expect_status 5
        expect_json '[.findings[] | [.id, .nodes, (.remedy | test("--mem"))]] == [["out-of-memory", [], true]]'
    done
}

both_ranks_run() { [[ $(pgrep -c -P "$command" tpv-rank) == 2 ]]; }

test_a_pause_longer_than_the_timeout_is_not_counted() {
    local processes
    "$TPV_COMMAND" --backend=host --checks=burn-in --duration=1 --timeout=4 --format=json >out &
    command=$!
    wait_until 20 both_ranks_run
    mapfile -t processes < <(pgrep -P $command)
    kill -STOP $command "${processes[@]}"
    sleep 5
    kill -CONT $command "${processes[@]}"
    wait $command
    expect_json '.verdict == "pass"'
}

test_no_rate_is_judged_with_fewer_cpus_than_ranks() {
    (($(nproc) >= 2)) || skip "there is only one CPU"
    capture taskset -c 0 "$TPV_COMMAND" --backend=host --ranks=4 --checks=pairs --inject=slow,rank=2 --format=json
    expect_json '.verdict == "pass" and (.checks[0].detail | test("fewer CPUs than ranks"))'
}

test_a_rank_keeps_to_the_cpus_near_its_gpu() {
    (($(nproc) >= 2)) || skip "there is only one CPU"
    scenario '* ecc hang'
    put sys/bus/pci/devices/0000:1a:00.0/local_cpulist 1,900-903
    "$TPV_COMMAND" --sysroot="$PWD/root" --checks=gpu-state >out &
    command=$!
    trap 'kill $command' EXIT
    # shellcheck disable=SC2317 # wait_until calls it
    is_narrowed() { grep -qs $'Cpus_allowed_list:\t1$' "/proc/$(pgrep -P "$command" tpv-rank)/status"; }
    wait_until 20 is_narrowed
}

run_tests
