#!/usr/bin/env bash
# Checks the custom all-reduce's protocol over all interleavings, with spin.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# explore -DMACRO...: leaves spin's verdict in ./out.
explore() {
    command -v spin >/dev/null || skip "spin is not installed"
    spin "$@" -a "$TPV_SOURCE/tests/tools/allreduce.pml"
    "${CC:-cc}" -w "${OPTIMISE:--O0}" -DSAFETY -DBFS -DCOLLAPSE -DMEMLIM=4096 -o pan pan.c
    capture ./pan
}

expect_proof() {
    expect_text out 'errors: 0$'
    expect_no_text out 'Search not completed|too small|out of memory'
    grep 'states, stored' out
}

test_two_ranks_are_always_right() {
    explore -DRANKS=2
    expect_proof
}

full_three_ranks_are_always_right() {
    OPTIMISE=-O2 explore -DRANKS=3 -DWORDS=1
    expect_proof
}

test_a_missing_barrier_gives_wrong_data() {
    for barrier in OPENING CLOSING; do
        explore "-DBREAK_$barrier"
        expect_text out 'pan:1: assertion violated'
    done
}

test_one_array_of_flags_hangs() {
    explore -DBREAK_SECOND_ARRAY
    expect_text out 'pan:1: invalid end state'
}

test_mistakes_with_mailboxes_give_wrong_data() {
    for mistake in SECOND_MAILBOX CLEARING EVERY_WORD; do
        explore "-DBREAK_$mistake"
        expect_text out 'pan:1: assertion violated'
    done
}

run_tests
