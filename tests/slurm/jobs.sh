#!/usr/bin/env bash
# sbatch and salloc: once a job, and back to the queue without the culprits.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

# NONE takes the variables of a login, which the tests' user has not. Newer releases then hold the job.
no_variables() { slurm_is_at_least 25.05 && echo --export=NIL || echo --export=NONE; }

fault='--inject=memory,rank=1 --checks=gpu-memory'

test_sbatch_validates_once_before_the_script() {
    begin
    hook "ulimit -n >$PWD/limit"
    ulimit -S -n 777
    submit -N2 --gres=gpu:2 "$(no_variables)" --tp-validate --wrap "PATH=$PATH; echo script; srun /bin/true; srun /bin/true"
    wait_until 60 job_has_ended
    expect_equal "$(job_field ExitCode) $(cat job.out limit | xargs)" "0:0 script 777"
    expect_summary job.err 'verdict=pass .*ranks=4'
    expect_logged verdict=pass n1 n2
}

test_a_failed_batch_job_does_not_start_and_drains_nothing() {
    begin
    submit -N2 -n5 --tp-validate "--tp-validate-args=$fault" --wrap 'touch ran'
    wait_until 60 job_has_ended
    expect_equal "$(job_field JobState) $(job_field ExitCode)" "FAILED 3:0"
    [[ ! -e ran ]] || fail "the script ran"
    expect_logged 'verdict=hardware .*ranks=5' n1 n2
    expect_nothing_left
}

test_a_batch_job_whose_output_folder_is_full_does_not_start() {
    local nvml=$TPV_BUILD/tests/standins/nvml/.libs/libnvidia-ml.so.1
    [[ -e $nvml ]] || skip "the stand-in NVML is not built"
    begin
    mkdir root small
    cp "$nvml" .
    mount -t tmpfs -o size=4k,mode=777 none small || skip "a tmpfs cannot be mounted"
    trap 'umount -l small' EXIT
    head -c 4k /dev/zero >small/filler
    site_says checks=host-setup "nvml-library=$PWD/${nvml##*/}" "sysroot=$PWD/root"
    submit -N1 -o small/job.out --tp-validate --wrap 'touch ran'
    wait_until 60 job_has_ended
    [[ ! -e ran ]] || fail "the script ran"
    expect_text job.err "id=job-folder .*output folder $PWD/small is full"
    expect_nothing_left
}

test_an_old_marker_does_not_bar_a_later_job_with_the_same_id() {
    begin
    submit -N1 -w n1 --hold --wrap 'touch ran'
    mkdir -p "$scratch/tpv/state"
    touch -d '1 hour ago' "$scratch/tpv/state/barred-n1-$job"
    scontrol release "$job"
    wait_until 60 test -e ran
}

test_a_relative_config_is_where_the_command_was_given() {
    begin
    mkdir -m 777 there
    printf '%s\n' backend=host checks=tp-allreduce seed=11 >my.conf
    user srun --chdir=there --tp-validate --tp-validate-args='--config my.conf' true
    expect_summary err 'verdict=pass .*seed=11 '
    sed s/11/22/ my.conf >there/my.conf
    TP_VALIDATE_CONFIG=my.conf user srun --chdir=there --tp-validate true
    expect_summary err 'verdict=pass .*seed=11 '
    submit --chdir=there "$(no_variables)" --tp-validate --tp-validate-args=--config=my.conf --wrap true
    wait_until 60 job_has_ended
    expect_summary there/job.err 'verdict=pass .*seed=11 '
}

test_the_option_is_not_lost_on_a_later_component() {
    begin
    user sbatch -N1 : -N1 --tp-validate --wrap true
    expect_status 2
    expect_text err 'first component'
    user sbatch --hold --tp-validate -N1 : -N1 --wrap true
    expect_status 0
}

test_only_options_of_ones_own_are_called_idle() {
    begin
    user sbatch --test-only --tp-validate-args=--seed=1 --wrap true
    expect_text err 'will not run'
    submit --tp-validate --tp-validate-args=--seed=1 --wrap 'sbatch --test-only --wrap true'
    wait_until 60 job_has_ended
    expect_no_text job.err 'will not run'
}

full_an_inner_srun_can_validate_again() {
    begin
    submit -N2 --tp-validate --wrap 'srun --tp-validate=quick true'
    wait_until 60 job_has_ended
    expect_equal "$(grep -o 'level=[a-z]*' job.err | xargs)" "level=standard level=quick"
}

full_a_batch_job_without_a_verdict_is_logged_on_every_node() {
    begin
    hook 'exit 0'
    submit -N2 --gres=gpu:1 --tp-validate --wrap 'touch ran'
    wait_until 60 job_has_ended
    expect_equal "$(job_field ExitCode)" 5:0
    expect_logged verdict=untested n1 n2
}

test_a_job_cancelled_during_validation_is_logged_on_every_node() {
    begin
    hook "touch $PWD/started-\$SLURMD_NODENAME"
    submit -N2 --tp-validate=quick --tp-validate-args=--inject=hang,rank=0 --wrap 'touch ran'
    wait_until 60 test -e started-n1 -a -e started-n2
    scancel "$job"
    expect_nothing_left
    [[ ! -e ran ]] || fail "the script ran"
    expect_logged 'verdict=untested level=quick backend=host ranks=2 seconds=' n1 n2
}

test_under_salloc_the_first_srun_validates_the_whole_job() {
    begin
    user salloc -Q -N2 -n4 --gres=gpu:2 --tp-validate bash -c '
        srun -N1 -n1 --overlap echo one & srun -N1 -n1 --overlap echo two; wait; srun -n2 true'
    expect_status 0
    expect_equal "$(sort out | xargs)" "one two"
    expect_summary err 'verdict=(pass|warn) .*ranks=4'
    expect_logged verdict= n1 n2
}

test_under_salloc_a_failure_stops_every_srun() {
    begin
    user salloc -N2 -n4 --tp-validate "--tp-validate-args=$fault" bash -c '
        srun touch ran; echo $?; srun touch ran; echo $?; srun --tp-validate=off -N1 -n1 echo off'
    expect_equal "$(xargs <out)" "3 3 off"
    [[ ! -e ran ]] || fail "the program ran"
}

test_the_sites_default_is_once_a_job() {
    begin default=quick
    user salloc -Q -N2 --gres=gpu:1 bash -c 'srun true; srun true'
    expect_summary err 'verdict=pass level=quick'
    user salloc -Q -N2 --gres=gpu:1 --tp-validate=off srun true
    expect_equal "$(cat err)" ""
    submit --gres=gpu:1 --wrap 'srun true'
    submit --gres=gpu:1 --tp-validate=off --wrap 'srun true'
    submit --wrap 'srun true'
    wait_until 60 queue_is_empty
    expect_summary job.err 'verdict=pass level=quick'
}

is_requeued() { job_is PENDING && [[ $(job_field ExcNodeList) == "$1" ]]; }

test_requeue_runs_the_job_elsewhere() {
    begin
    submit -N2 --gres=gpu:2 --exclude=n4 --tp-validate \
        --tp-validate-args='--on-fail=requeue --inject=memory,node=n1 --checks=gpu-memory' \
        --wrap 'echo $SLURM_NODELIST'
    wait_until 60 is_requeued 'n[1,4]'
    wait_until 60 job_is COMPLETED
    expect_equal "$(cat job.out)" 'n[2-3]'
    expect_equal "$(grep -o ' verdict=[a-z]*' job.err | xargs)" "verdict=hardware verdict=warn" # the drill misses
    expect_nothing_left
}

test_a_mistake_that_every_node_shares_excludes_none() {
    begin
    for nodes in 1 2; do
        submit -N$nodes --wrap 'NCCL_SOCKET_IFNAME=ib9 srun --tp-validate \
            --tp-validate-args="--on-fail=requeue --checks=interfaces" touch ran'
        wait_until 60 job_has_ended
        expect_equal "$(job_field ExitCode) $(job_field Restarts) $(job_field ExcNodeList)" "4:0 0 (null)"
        expect_text job.err "does not requeue job $job: no node is at fault"
    done
    expect_no_text job.err culprits=
}

full_restarts_for_other_reasons_leave_the_requeues() {
    begin
    site_adds 'on-fail = requeue' 'max-requeues = 1' 'checks = gpu-memory'
    submit --comment 'mine tp-validate:requeues=7 too' --gres=gpu:1 --tp-validate --wrap 'touch ran; sleep 60'
    wait_until 60 test -e ran
    site_adds 'inject = memory,rank=0'
    scontrol requeue "$job"
    wait_until 90 job_is FAILED
    expect_equal "$(job_field Restarts) $(comment_of "$job" comment)" \
        "2 mine tp-validate:requeues=7 too tp-validate:hardware:n2;requeues=1"
}

test_options_given_twice_add_up() {
    local twice=(--tp-validate '--tp-validate-args=--seed=5 --level=deep' --tp-validate-args=--level=quick)
    begin
    user srun "${twice[@]}" true
    expect_summary err 'verdict=pass level=quick .*seed=5 '
    user salloc "${twice[@]}" srun true
    expect_summary err 'verdict=pass level=quick .*seed=5 '
    submit "$(no_variables)" "${twice[@]}" --wrap "$(command -v srun) --tp-validate /bin/true
        $(command -v srun) --tp-validate --tp-validate-args=--seed=6 /bin/true"
    wait_until 60 job_has_ended
    expect_equal "$(grep -Eo '(level|seed)=\S*' job.err | xargs)" \
        "level=quick seed=5 level=quick seed=5 level=standard seed=6"
}

full_requeue_has_limits() {
    local drill='--tp-validate-args=--on-fail=requeue --max-requeues=1 '$fault
    begin
    submit -N1 --gres=gpu:4 --tp-validate "$drill" --wrap 'touch ran'
    wait_until 120 job_is FAILED
    expect_equal "$(job_field Restarts)" 1
    for obstacle in '-N4/too few other nodes' '-wn1/--nodelist' '--no-requeue/with --requeue'; do
        submit "${obstacle%/*}" --gres=gpu:4 --tp-validate "$drill" --wrap 'touch ran'
        wait_until 60 job_is FAILED
        expect_text job.err "does not requeue job $job: .*${obstacle#*/}"
    done
    user srun --gres=gpu:4 --tp-validate "$drill" touch ran
    expect_status 3
    [[ ! -e ran ]] || fail "the script ran"
}

# The last task of an array has the array's own id.
full_requeue_takes_one_task_of_an_array() {
    begin
    submit --array=0-1 --gres=gpu:4 --tp-validate \
        --tp-validate-args='--on-fail=requeue --inject=memory,node=n2 --checks=gpu-memory' \
        --wrap 'echo $SLURM_ARRAY_TASK_ID; sleep 3'
    wait_until 120 queue_is_empty
    expect_equal "$(sort job.out | xargs)" "0 1"
    expect_text job.err "requeueing job ${job}_1"
}

become_root "$@"
stage_plugin
NODES=4 GPUS=4 EXTRA_CONF=$(short_credentials) start_cluster
run_tests
