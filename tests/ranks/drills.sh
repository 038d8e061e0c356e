#!/usr/bin/env bash
# The diagnosis, through real processes on one node.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

test_wrong_data_is_traced_to_its_rank_and_size() {
    rehearse 4 --inject=corrupt,rank=2,min-bytes=196K
    expect_culprits hardware '[[2]]'
    expect_finding hardware 'rank 2 sends wrong data to every partner, from 196 KiB up'
    expect_no_text out --exclude # outside Slurm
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

# disturbed RANK COMMAND...: see tests/standins/preload.c.
disturbed() {
    need_preloading
    DISTURBED_RANK=$1 LD_PRELOAD=$TPV_BUILD/tests/standins/.libs/libpreload.so "${@:2}"
}

test_a_rank_that_is_killed_in_every_trial_is_not_hardware() {
    DISTURB_SIGNAL=$(kill -l KILL) disturbed 2 rehearse 4
    expect_culprits fail '[[2]]'
    expect_finding fail 'signal 9.*memory limit'
    DISTURB_SIGNAL=$(kill -l TERM) disturbed 2 rehearse 4
    expect_culprits fail '[[2]]'
    DISTURB_SIGNAL=$(kill -l STOP) disturbed 2 rehearse 4 --timeout=12
    expect_culprits fail '[[2]]'
}

test_a_rank_that_is_slow_to_start_does_not_hang() {
    DISTURB_SECONDS=1.2 disturbed 2 rehearse 4 --checks=collectives --inject=crash,rank=0,once
    expect_culprits fail '[[0]]'
    expect_finding fail 'did not happen again'
}

full_a_start_that_outlasts_the_patience_is_untested() {
    DISTURB_SECONDS=100 disturbed 2 rehearse 4 --checks=collectives --timeout=12
    expect_status 5
    expect_json '[.findings[].id] == ["slow-start"]'
}

full_a_hang_seen_once_says_where_the_ranks_waited() {
    rehearse 4 --checks=collectives --timeout=20 --inject=hang,rank=3,once
    expect_culprits fail '[[]]'
    expect_finding fail 'hung with every rank waiting in collectives'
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
    expect_culprits warn '[[2, 7]]' # it has no witness
    rehearse 4 --checks=pairs --inject=slow,rank=0 --inject=slow,rank=2
    expect_culprits hardware '[[0], [2]]'
    rehearse 2 --checks=pairs --inject=slow,rank=1
    expect_culprits fail '[[1]]'
}

# Stops one of the command's ranks at a time, mostly for moments and now and then for seconds.
pause_ranks_of() {
    local ranks task children
    while kill -0 "$1" 2>/dev/null; do
        nap "0.$((RANDOM % 2))$((RANDOM % 10))"
        ranks=()
        for task in /proc/"$1"/task/*/children; do
            children=()
            { read -ra children <"$task" || true; } 2>/dev/null
            ranks+=("${children[@]}")
        done
        ((${#ranks[@]})) || continue
        task=${ranks[RANDOM % ${#ranks[@]}]}
        kill -STOP "$task" 2>/dev/null || continue
        nap "$((RANDOM % 50 ? 0 : RANDOM % 3)).$((RANDOM % 3))$((RANDOM % 10))"
        kill -CONT "$task" 2>/dev/null || true
    done
}

nap() { read -rt "$1" <>silence || true; }

# One run in four has a fault that never returns, so that retests meet the pauses too.
harassed_run() {
    local run=$1 command drill=() kinds=(corrupt crash slow)
    ((run % 4)) || drill=("--inject=${kinds[run % 3]},rank=1,once")
    "$TPV_COMMAND" --backend=host --level=quick --ranks=$((2 + run % 5)) --timeout=12 --format=json \
        "${drill[@]}" >"out.$run" 2>&1 &
    command=$!
    pause_ranks_of $command
    wait $command || true
    [[ $(<"out.$run") =~ \"verdict\":\ \"([a-z]+) ]] || fail "run $run gave no verdict"
    echo "${#drill[@]} ${BASH_REMATCH[1]}"
    [[ ${BASH_REMATCH[1]} == hardware ]] || rm "out.$run"
}

# TPV_RUNS of them, four for each CPU at a time.
full_healthy_runs_that_are_overloaded_and_paused_are_never_hardware() {
    local lane run lanes=$((4 * $(nproc))) runs=${TPV_RUNS:-300}
    mkfifo silence
    for ((lane = 0; lane < lanes; lane++)); do
        for ((run = lane; run < runs; run += lanes)); do harassed_run $run; done >"verdicts.$lane" &
    done
    wait
    sort verdicts.* | uniq -c
    cat out.* >out 2>/dev/null || true
    [[ $(cat verdicts.* | grep -cE '^[01] (pass|warn|untested|fail)$') == "$runs" ]] ||
        fail "a healthy run was hardware or setup, or gave no verdict"
}

full_10000_simulated_faults_of_each_sort_at_up_to_1024_gpus() {
    local row
    [[ -x $TPV_BUILD/tests/unit/leader/simulation ]] || skip "the unit tests are not built"
    for row in {0..9}; do TPV_ROW=$row TPV_SCENARIOS=10000 "$TPV_BUILD/tests/unit/leader/simulation"; done
}

run_tests
