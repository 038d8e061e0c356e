#!/usr/bin/env bash
# The gate under other sites' settings. Each test has a cluster of its own.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

export NODES=2 GPUS=2

# script NAME LINE...
script() {
    printf '%s\n' '#!/bin/sh' "${@:2}" >"$1"
    chmod 755 "$1"
}

slurms_plugins() { scontrol show config | awk '$1 == "PluginDir" { print $3 }'; }

test_slurm_without_pmix() {
    own_cluster
    mkdir "$scratch/plugins"
    ln -s "$(slurms_plugins)"/*.so "$scratch/plugins"
    rm -f "$scratch"/plugins/mpi_pmix*
    "$TPV_SOURCE/slurm/cluster.sh" down "$cluster"
    GPUS=4 own_cluster "PluginDir=$scratch/plugins"
    begin default=quick
    user srun -N2 --gres=gpu:2 --tp-validate-args=--report=report.json echo ran
    expect_equal "$status $(xargs <out) $(wc -l <err)" "0 ran ran 1"
    expect_json '.bootstrap == "srun" and [.ranks[].node] == ["n1", "n1", "n2", "n2"]' report.json
    submit -N2 -n3 --gpus-per-task=2 --tp-validate \
        --tp-validate-args='--inject=corrupt,node=n2,across-nodes --report=report.json' --wrap 'touch ran'
    wait_until 60 job_has_ended
    expect_json '.bootstrap == "srun" and .world == 6 and .verdict != "pass"' report.json
    [[ ! -e ran ]] || fail "the script ran"

    hook '[ "$SLURM_PROCID" != 3 ] || exit 0'
    user srun -N2 --gres=gpu:2 --tp-validate --tp-validate-args='--timeout=6 --format=json'
    expect_json '.findings[0] | .check == "bootstrap" and .ranks == [3] and .nodes == ["n2"]'
}

test_a_pmix_that_cannot_be_joined_is_gone_round() {
    own_cluster
    begin
    hook 'export PMIX_MCA_ptl=none PMIX_MCA_gds=none'
    user srun -N2 --tp-validate --tp-validate-args=--format=json
    expect_json '.verdict == "pass" and .bootstrap == "srun"'
}

test_a_container_plugin_may_come_first() {
    "${as_nobody[@]}" unshare --user --mount --net true || skip "users cannot make namespaces here"
    build_container_plugin
    own_cluster
    begin
    sed -i "1i required $PWD/container.so $scratch" "$cluster/plugstack.conf"
    export SLURM_IN_CONTAINER=1
    cp /bin/ls look
    user srun -N2 --tp-validate ./look -A "$scratch"
    expect_equal "$status $(cat out)" "0 "
    expect_summary err verdict=pass

    # The script's file lies in the hidden folder, so here the plugin hides only ours.
    sed -i "1s|$scratch|$scratch/tpv|" "$cluster/plugstack.conf"
    submit -N2 --gres=gpu:2 --tp-validate --wrap "ls -A $scratch/tpv; id -u"
    wait_until 60 job_has_ended
    expect_equal "$(job_field ExitCode) $(cat job.out)" "0:0 0"
    expect_summary job.err 'verdict=pass .*ranks=4'
    submit --tp-validate --tp-validate-args='--checks=gpu-memory --inject=memory,rank=0' --wrap 'touch ran'
    wait_until 60 job_has_ended
    expect_equal "$(job_field ExitCode)" 3:0
}

test_a_job_too_small_for_its_validation_is_not_killed() {
    own_cluster JobAcctGatherType=jobacct_gather/linux JobAcctGatherFrequency=1 JobAcctGatherParams=OverMemoryKill
    begin default=standard
    site_says backend=host
    user srun --mem=20 --gres=gpu:2 sh -c 'sleep 2; echo ran'
    expect_equal "$status $(cat out)" "0 ran"
    expect_text err 'finding=untested.*20 MiB.*--mem=[0-9]+M'
    user srun "$(grep -Eo -- '--mem=[0-9]+M' err)" --gres=gpu:2 --tp-validate echo ran
    expect_equal "$status $(cat out)" "0 ran"
}

test_a_sites_filter_sees_the_validating_step() {
    own_cluster
    [[ -e $(slurms_plugins)/cli_filter_lua.so ]] || skip "this Slurm has no filters in Lua"
    begin
    echo CliFilterPlugins=lua >>"$cluster/slurm.conf"
    filter() {
        echo "function slurm_cli_setup_defaults() return 0 end
            function slurm_cli_post_submit() return 0 end
            function slurm_cli_pre_submit(options)
                if $1 then slurm.log_error('not here') return slurm.ERROR end return 0
            end" >"$cluster/cli_filter.lua"
    }
    filter 'options["mem"] == "0" or options["mem"] == "0?" or options["overcommit"] == "set"'
    user srun --mem=500 -c2 --gres=gpu:2 --tp-validate --tp-validate-args=--report=report.json echo ran
    expect_equal "$status $(cat out) $(wc -l <err)" "0 ran 1"
    expect_json ".bootstrap == \"$(usual_bootstrap)\"" report.json

    filter 'options["overlap"] == "set"'
    user srun --tp-validate touch ran
    expect_status 5
    expect_text err 'finding=untested.*not here.*cli_filter'
    expect_no_text err 'pmix'
    user srun --tp-validate --tp-validate-args=--on-untested=continue echo ran
    expect_equal "$status $(cat out)" "0 ran"

    # This one takes so long that the user's step has been launched by the time it refuses.
    filter 'options["overlap"] == "set" and os.execute("sleep 0.4")'
    user srun -N2 --tp-validate --tp-validate-args=--on-untested=continue echo ran
    expect_equal "$status $(xargs <out)" "0 ran ran"
    user srun --tp-validate touch ran
    expect_status 5
    [[ ! -e ran ]] || fail "the program ran"
    rm "$cluster/cli_filter.lua"
    sed -i /CliFilterPlugins/d "$cluster/slurm.conf"
}

test_the_ranks_have_the_settings_of_the_users_step() {
    script site-prolog 'echo print a word from the site'
    script own-prolog 'echo export FROM_PROLOG=yes'
    own_cluster "TaskProlog=$PWD/site-prolog"
    begin
    hook "echo \$PMIX_MCA_gds \$SLURM_PMIX_TIMEOUT \$FROM_PROLOG >$PWD/rank" \
        "scontrol show step \$SLURM_JOB_ID.\$SLURM_STEP_ID >$PWD/step"
    PMIX_MCA_gds=hash SLURM_PMIX_TIMEOUT=77 user srun --gres=gpu:2 --network=fast \
        --task-prolog="$PWD/own-prolog" --tp-validate true
    expect_equal "$(cat rank)" "hash 77 yes"
    expect_text step Network=fast
    expect_equal "$(cat out err | grep -c 'a word from the site')" 1
}

# salloc -M names the other cluster so, for the sruns below it.
test_a_job_on_another_cluster_is_looked_up_there() {
    own_cluster "AccountingStoragePass=$cluster/munge/socket" # where clusters meet
    begin
    user srun printenv SLURM_WORKING_CLUSTER
    # Later releases leave that to salloc. The protocol's number follows from the library's.
    [[ -s out ]] || echo "private:127.0.0.1:$(sed -n 's/^SlurmctldPort=//p' "$SLURM_CONF"):$((
        $(find "$(slurm_prefix)/lib" -maxdepth 2 -name 'libslurm.so.*' | grep -Po -m 1 'so\.\K[0-9]+') << 8))" >out
    sed 's/^ClusterName=.*/ClusterName=home/; s/^SlurmctldPort=.*/SlurmctldPort=1/' "$cluster/slurm.conf" >slurm.conf
    hook "export SLURM_CONF=$SLURM_CONF"
    SLURM_WORKING_CLUSTER=$(<out) SLURM_CONF=$PWD/slurm.conf user srun -N2 --tp-validate echo ran
    expect_equal "$status $(xargs <out)" "0 ran ran"
    expect_summary err verdict=pass
}

test_each_rank_has_all_of_the_jobs_cpus() {
    (($(nproc) >= 2)) || skip "there is only one CPU"
    CPUS=$(nproc) own_cluster TaskPlugin=task/affinity
    begin
    hook "nproc >>$PWD/ranks"
    user srun -n1 -c"$(nproc)" --gres=gpu:2 --tp-validate nproc
    expect_equal "$(xargs <ranks)" "$(cat out out | xargs)"
}

test_contain_spank_loses_no_line() {
    slurm_is_at_least 24.05 || skip "contain_spank needs Slurm 24.05"
    STEPMGR='' own_cluster SlurmdParameters=config_overrides,contain_spank
    begin prolog=on
    site_adds checks=gpu-memory
    user srun -w n1 --gres=gpu:1 --tp-validate --tp-validate-args=--inject=memory,rank=0 true
    expect_nothing_left
    expect_equal "$(grep -Eo ' (verdict|action)=[a-z]*' "$(node_log n1)" | xargs)" \
        "verdict=pass verdict=hardware action=retest verdict=pass"
}

# preempt MODE: a job of a higher partition takes the node while a batch job is being validated.
preempt() {
    NODES=1 own_cluster PreemptType=preempt/partition_prio "PreemptMode=$1" SchedulerTimeSlice=5 \
        "$(short_credentials)" 'PartitionName=high Nodes=n1 PriorityTier=9 PreemptMode=off'
    begin
    submit -c4 --gres=gpu:2 --requeue --tp-validate \
        --tp-validate-args='--checks=burn-in --duration=4 --timeout=8 --on-fail=requeue' --wrap 'echo ran'
    wait_until 20 ranks_run 2
    user srun -p high -c4 sleep 12
    wait_until 90 job_is COMPLETED
    expect_equal "$(cat job.out) $(job_field ExcNodeList) $(comment_of "$job" comment)" "ran (null) tp-validate:pass"
    expect_text job.err verdict=pass
    expect_nothing_left
}

full_a_job_that_preemption_requeues_blames_nobody() {
    preempt REQUEUE
    expect_equal "$(job_field Restarts)" 1
}

full_a_job_that_preemption_suspends_goes_on() {
    preempt SUSPEND,GANG
    expect_summary job.err verdict=pass
    expect_equal "$(job_field Restarts)" 0
}

# with_scripts LINE...: the shipped scripts as Prolog= and Epilog=, with their lines in ./lines.
with_scripts() {
    local name
    for name in prolog epilog; do
        script $name "export TP_VALIDATE_PLUGIN_COMMAND=$TPV_COMMAND TP_VALIDATE_PLUGIN_STATE=$scratch/tpv/state" \
            "exec $scratch/tpv/share/$name.sh --config=$scratch/site.conf >>$PWD/lines"
    done
    NODES=1 own_cluster "Prolog=$PWD/prolog" "Epilog=$PWD/epilog" "$@"
}

expect_the_scripts_to_do_it_all() {
    site_adds checks=gpu-memory
    user srun --gres=gpu:1 --tp-validate --tp-validate-args=--inject=memory,rank=0 true
    expect_nothing_left
    expect_equal "$(grep -Eo ' (verdict|action|when)=[a-z]*' lines | xargs)" \
        "verdict=pass when=prolog action=retest verdict=pass when=epilog"
    expect_equal "$(ls "$scratch/tpv/state")" ""
}

test_the_scripts_retest_as_the_plugin_would() {
    with_scripts
    begin
    expect_the_scripts_to_do_it_all
}

test_slurmd_says_that_run_in_job_turns_the_hooks_off() {
    slurm_is_at_least 24.11 || skip "RunInJob needs Slurm 24.11"
    STEPMGR='' with_scripts PrologFlags=Alloc,Contain,DeferBatch,RunInJob
    expect_text "$(node_log n1)" 'error: tp-validate: .*RunInJob.*prolog.sh and epilog.sh'
    begin prolog=on
    expect_the_scripts_to_do_it_all
}

test_the_prolog_ends_before_slurms_limit() {
    with_scripts PrologEpilogTimeout=4
    begin prolog=on
    site_says backend=host level=deep
    submit --gres=gpu:2 --wrap 'echo ran'
    wait_until 60 job_has_ended
    expect_equal "$(job_field JobState) $(cat job.out) $(drained)" "COMPLETED ran "
    expect_logged 'verdict=(warn|untested) level=deep' n1
    expect_text lines 'verdict=(warn|untested) level=deep'

    # The plugin's command never starts, and the script's waits for a file.
    begin prolog=on
    hook '[ "$(cat /proc/$PPID/comm)" != slurmstepd ] || exec sleep 600'
    mkfifo fifo
    site_adds "baseline = $PWD/fifo"
    user srun --gres=gpu:2 echo ran
    expect_equal "$status $(cat out) $(drained)" "0 ran "
    expect_logged verdict=untested n1
}

# Each srun gives up on a launch after 4 s.
test_srun_waits_for_a_long_prolog() {
    STEPMGR='' own_cluster MessageTimeout=3 BatchStartTimeout=1
    begin prolog=on
    site_says backend=host checks=burn-in duration=5s
    user srun -N2 --gres=gpu:1 echo ran
    expect_equal "$status $(xargs <out)" "0 ran ran"
    expect_logged 'verdict=pass .*when=prolog' n1 n2
}

# late_node SECONDS LINE...: n2's prolog ends that much after n1's.
late_node() {
    STEPMGR='' own_cluster "${@:2}"
    begin prolog=on
    hook "[ \$SLURMD_NODENAME\$SLURM_SCRIPT_CONTEXT != n2prolog_slurmd ] || sleep $1"
    submit -N2 --gres=gpu:1 --tp-validate=quick --wrap 'echo ran'
    wait_until $(($1 + 60)) job_has_ended
    expect_equal "$(job_field ExitCode) $(cat job.out)" "0:0 ran"
    expect_summary job.err 'verdict=pass .*ranks=2'
    user srun -N2 --gres=gpu:1 --tp-validate=quick echo ran
    expect_equal "$status $(xargs <out)" "0 ran ran"
    expect_summary err 'verdict=pass .*ranks=2'
    expect_nothing_left
}

full_the_gate_waits_for_a_node_in_its_prolog_under_alloc() { late_node 45 PrologFlags=Alloc; }
full_the_gate_waits_for_a_node_in_its_prolog_under_no_hold() { late_node 45 PrologFlags=Alloc,NoHold; }
full_the_gate_waits_for_a_node_in_its_prolog() { late_node 45; }

full_the_script_ends_before_srun_gives_up_unless_the_node_is_suspect() {
    STEPMGR='' with_scripts MessageTimeout=3 BatchStartTimeout=1
    begin
    site_says backend=host checks=burn-in duration=5s
    user srun --gres=gpu:1 echo ran
    expect_equal "$status $(cat out)" "0 ran"
    expect_text lines "id=timeout .*srun's limit.*PrologFlags=Alloc"

    local nvml=$TPV_BUILD/tests/standins/nvml/.libs/libnvidia-ml.so.1
    [[ -e $nvml ]] || skip "the stand-in NVML is not built"
    echo '* init hang' >scenario
    hook "export TPV_NVML_SCENARIO=$PWD/scenario"
    site_says checks=gpu-state "nvml-library=$nvml" timeout=6
    user srun --gres=gpu:1 touch ran
    wait_until 30 has_reason n1
    [[ ! -e ran ]] || fail "the program ran"
}

become_root "$@"
stage_plugin
run_tests
