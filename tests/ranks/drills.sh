#!/usr/bin/env bash
# The diagnosis, through real processes on one node.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

test_wrong_data_is_traced_to_its_rank_and_size() {
    rehearse 4 --inject=corrupt,rank=2,min-bytes=196K
    expect_culprits hardware '[[2]]'
    expect_finding hardware 'rank 2 sends wrong data to every partner, from 196 KiB up.*--exclude='
}

test_a_bad_link_is_its_two_ends() {
    rehearse 5 --checks=collectives --inject=corrupt,rank=3,peer=0
    expect_culprits hardware '[[0, 3]]'
}

test_several_faults_are_each_named() {
    rehearse 7 --checks=gpu-memory,collectives --inject=corrupt,rank=0 --inject=crash,rank=5 \
        --inject=memory,rank=6 --inject=corrupt,rank=2,peer=3
    expect_culprits hardware '[[0], [2, 3], [5], [6]]'
}

test_a_fault_that_only_another_check_shows_is_traced_with_that_check() {
    rehearse 3 --checks=collectives,pairs --inject=corrupt,rank=1,collective=sendrecv
    expect_culprits hardware '[[1]]'
    expect_json '.findings[0].check == "pairs"'
}

test_two_ranks_are_too_few_for_a_hardware_verdict() {
    rehearse 2 --inject=corrupt,rank=1
    expect_culprits fail '[[1]]'
    rehearse 2 --inject=corrupt,rank=1,peer=0
    expect_culprits fail '[[]]'
    expect_json '.findings[0].suspects == [0, 1]'
}

test_wrong_data_in_every_pairing_is_the_software() {
    rehearse 4 --inject=corrupt,rank=all,collective=allreduce,operator=max
    expect_culprits setup '[[]]'
    expect_finding setup 'every pairing.*allreduce max'
}

test_what_happens_once_fails_with_the_seed_and_no_culprit() {
    rehearse 4 --seed=77 --inject=corrupt,rank=1,once
    expect_culprits fail '[[]]'
    expect_finding fail 'did not happen again.*--seed=77'
}

test_a_hang_is_traced_within_the_timeout() {
    rehearse 4 --timeout=15 --inject=hang,rank=1
    expect_culprits hardware '[[1]]'
    expect_json '.seconds <= 15'
}

test_a_crash_is_traced() {
    rehearse 3 --inject=crash,rank=0
    expect_culprits hardware '[[0]]'
    expect_finding hardware 'signal 6'
}

test_a_slow_rank_is_named() {
    rehearse 4 --checks=pairs --timeout=20 --inject=slow,rank=3
    expect_culprits hardware '[[3]]'
}

test_slowness_that_goes_away_or_is_waived_passes() {
    rehearse 3 --checks=pairs --inject=slow,rank=1,once
    expect_pass
    rehearse 3 --checks=pairs --inject=slow,rank=1 --waive=straggler
    expect_pass
}

test_a_setting_that_works_round_the_fault_is_found() {
    rehearse 3 --checks=collectives --inject=corrupt,rank=1,peer=2,unless=NCCL_P2P_DISABLE
    expect_culprits hardware '[[1, 2]]'
    expect_finding hardware 'Retests pass with NCCL_P2P_DISABLE=1'
}

rank_runs() { victim=$(pgrep -P "$command" -x tpv-rank-2); }
is_gone() { [[ ! -e /proc/$1 ]]; }

# The slow drill keeps the first trial going for as long as the signal takes to come.
signal_rank_2() {
    local pid ranks
    "$TPV_COMMAND" --backend=host --ranks=4 --checks=collectives --timeout=24 --report=report.json \
        --inject=slow,rank=0,once,delay=0.5 >out 2>err &
    command=$!
    wait_until 20 rank_runs
    sleep 0.5
    ranks=$(pgrep -P "$command")
    kill -s "$1" "$victim"
    status=0
    wait "$command" || status=$?
    mv report.json out
    for pid in $ranks; do is_gone "$pid" || fail "process $pid is left"; done
}

test_a_rank_killed_from_outside_is_named_but_not_blamed() {
    signal_rank_2 KILL
    expect_culprits fail '[[2]]'
    expect_finding fail 'rank 2 dropped out.*signal 9'
}

test_a_rank_stopped_from_outside_is_named_but_not_blamed() {
    signal_rank_2 STOP
    expect_culprits fail '[[2]]'
    expect_finding fail 'rank 2 dropped out.*stopped'
}

full_a_hang_seen_once_says_who_never_arrived() {
    rehearse 4 --checks=collectives --timeout=20 --inject=hang,rank=3,once
    expect_culprits fail '[[]]'
    expect_finding fail 'rank 3 never arrived, and the rest were waiting in collectives'
    expect_json '.findings[0].suspects == [3]'
}

full_hangs_of_a_link_of_two_ranks_and_of_all_are_told_apart() {
    rehearse 4 --inject=hang,rank=1,peer=2
    expect_culprits hardware '[[1, 2]]'
    rehearse 6 --inject=hang,rank=1 --inject=hang,rank=4
    expect_culprits hardware '[[1], [4]]'
    rehearse 4 --timeout=20 --inject=hang,rank=all
    expect_culprits setup '[[]]'
    rehearse 2 --timeout=20 --inject=hang,rank=0
    expect_culprits fail '[[0]]'
}

full_slow_links_and_several_slow_ranks_are_named() {
    rehearse 8 --checks=pairs --inject=slow,rank=2,peer=7
    expect_culprits hardware '[[2, 7]]'
    rehearse 4 --checks=pairs --inject=slow,rank=0 --inject=slow,rank=2
    expect_culprits hardware '[[0], [2]]'
    rehearse 2 --checks=pairs --inject=slow,rank=1
    expect_culprits fail '[[1]]'
}

full_100_healthy_runs_on_a_loaded_machine_pass() {
    local run hogs=()
    for ((run = 0; run < 2 * $(nproc); run++)); do
        timeout 900 sh -c 'while :; do :; done' &
        hogs+=($!)
    done
    # shellcheck disable=SC2064 # the array is gone by the time of the trap
    trap "kill ${hogs[*]}" EXIT
    for ((run = 0; run < 100; run++)); do
        rehearse $((2 + run % 7)) --timeout=20
        expect_pass
    done
}

full_10000_scenarios_at_16384_ranks() {
    [[ -x $TPV_BUILD/tests/unit/leader/locator ]] || skip "the unit tests are not built"
    TPV_SCENARIOS=10000 "$TPV_BUILD/tests/unit/leader/locator"
}

run_tests
