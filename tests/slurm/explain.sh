#!/usr/bin/env bash
# tp-validate explain, and what a person at a terminal sees. tests/standins/ras.c plays NCCL's RAS.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

export NCCL_RAS_ADDR=localhost:$((30000 + $$ % 2000))

lag() {
    printf '%s\n' '' Warnings ======== '' '#0-0 (00000000000000aa) MISMATCH' \
        '  Communicator ranks have different AllReduce operation counts' \
        "  3 ranks have launched up to operation $1" \
        "  Rank 2 has launched up to operation $(($1 - 1)) -- GPU 0 (NVML 1) managed by process @PID@ on node 127.0.0.1"
}

# running FILE...: a job of two nodes, whose RAS on the second gives those answers.
running() {
    begin
    cp "$TPV_BUILD/tests/standins/ras" .
    rm -f job.out
    submit -N2 --gres=gpu:2 --wrap "srun -N1 -n1 -w n2 ./ras $*"
    wait_until 30 grep -qs listening job.out
}

explain() { user "$TPV_COMMAND" explain "$@"; }

test_a_rank_that_lags_is_named_to_the_owner_and_to_root() {
    lag 6 >stuck
    running stuck
    explain "$job" --format=json
    expect_status 1
    expect_json '.level == "passive" and (.findings | length == 1 and .[0].id == "job-rank-lags" and .[0].nodes == ["n2"])'
    expect_text out "rank 2 in process $(awk '{ print $2; exit }' job.out) \\(ras\\) on GPU 1 has launched 5 of the 6 AllReduce"
    capture "$TPV_COMMAND" explain "$job"
    expect_status 1
    expect_text out '^FAIL +n2: the job.s rank 2'
    expect_equal "$(job_field JobState) $(comment_of "$job" comment) $(drained)" "RUNNING (null) "
}

test_counts_that_advance_mean_nothing() {
    lag 6 >first
    lag 7 >second
    running first second
    explain "$job" --format=json
    expect_status 0
    expect_json '.findings == [] and (.checks[-1].detail | contains("they advance"))'
}

test_a_lost_rank_is_named() {
    printf '%s\n' DEAD '  1 job process is considered dead (unreachable via the RAS network)' \
        '  Process 99999999 on node 192.0.2.7 managing GPU 3' '' Warnings ======== >dead
    running dead
    explain "$job" --format=json
    expect_json '.findings[0] | .id == "job-rank-lost" and .nodes == [] and (.message | test("99999999 at 192.0.2.7 on GPU 3"))'
}

expect_no_answer() {
    running "$1"
    explain "$job" --format=json
    expect_status 5
    expect_text out "the job.s RAS on port [0-9]+ $2"
}

test_a_huge_or_malformed_answer_is_untested() {
    echo 'HTTP/1.1 400 Bad Request' >other
    expect_no_answer other 'answers with something other'
    head -c 5M <(yes "$(printf %4000s x)") >huge
    expect_no_answer huge 'answers with more than 4 MiB'
}

full_a_silent_ras_is_untested() {
    mkfifo -m 666 silent
    expect_no_answer silent 'did not finish'
}

test_a_port_that_is_not_the_jobs_is_never_called() {
    begin
    lag 6 >stuck
    "$TPV_BUILD/tests/standins/ras" stuck >outsider &
    trap 'kill $!' EXIT
    submit --wrap 'touch ran; sleep 60'
    wait_until 30 test -e ran -a -s outsider
    explain "$job" --format=json
    expect_json '.checks[-1].detail | contains("no process of the job offers RAS")'
    expect_no_text outsider called
}

test_an_ended_job_gives_its_record() {
    begin
    finish -N2 --gres=gpu:1 --comment=$'two\nlines' --tp-validate --tp-validate-args='--checks=gpu-memory --inject=memory,node=n2' --wrap true
    explain "$job"
    expect_status 3
    expect_text out '^Before +hardware on n2$'
    explain "$job" --format=json
    expect_json '.state == "FAILED" and .verdict == "hardware" and .culprits == "n2" and .after == null'
    finish --wrap true
    explain "$job"
    expect_status 5
    expect_text out 'no verdict is recorded'
}

expect_refused() {
    explain "$2"
    expect_status 2
    expect_text err "$1"
}

test_unknown_jobs_and_those_of_others_are_refused() {
    begin
    expect_refused 'knows no job 999999' 999999
    expect_refused "is no job's id" '1;2'
    expect_refused "another user's" "$(sbatch --parsable -o /dev/null --wrap true)"
}

# at_terminal COMMAND: what it shows, without what is drawn over.
at_terminal() {
    TERM=xterm SHELL=/bin/sh user script -qec "$1" /dev/null
    sed 's/\r$//; s/.*\r//; s/\x1b\[[0-9;]*[Km]//g' out >screen
}

test_a_failure_reads_well_at_a_terminal() {
    begin
    at_terminal "srun -N2 -n4 --gres=gpu:2 --tp-validate --tp-validate-args=--inject=corrupt,rank=3 true"
    cat screen
    expect_status 3
    expect_text screen '^HARDWARE  n2'
    expect_text screen '^  remedy  Resubmit with --exclude=n2'
    expect_equal "$(tail -n 1 screen)" 'The program was not started.'
    expect_no_text screen 'srun: error|verdict=|.{81}|^Resubmit'

    at_terminal "srun -N2 --tp-validate --tp-validate-args='--checks=gpu-memory --inject=memory,node=n2' true"
    expect_text screen '^Resubmit with --exclude=n2\.$'
}

test_a_long_wait_shows_what_goes_on() {
    begin
    at_terminal "srun -n2 --tp-validate --tp-validate-args='--timeout=24 --inject=hang,rank=1,once' true"
    expect_text out 'tp-validate is waiting for tp-allreduce, which has stood still for [0-9]+ s'
    expect_no_text screen 'tp-validate is waiting'
}

test_a_level_without_its_equals_sign_is_refused() {
    begin
    user srun --tp-validate quick ./app
    expect_status 2
    expect_text err 'Write --tp-validate=quick'
    user srun --tp-validate echo --tp-validate quick
    expect_status 0
}

become_root "$@"
stage_plugin
NODES=2 GPUS=2 start_cluster
run_tests
