#!/usr/bin/env bash
# Launch mistakes that show in one node's variables, files and limits.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

launch() { rehearse 2 --checks=interfaces,collectives; }

test_tasks_that_are_each_alone_never_pass() {
    SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 launch
    expect_status 4
    expect_finding setup '8 tasks.*can reach only 1.*--mpi=pmix'
}

test_a_batch_script_and_a_lone_task_are_no_such_mistake() {
    SLURM_NTASKS=8 launch
    expect_pass
    SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8 launch
    expect_pass
    SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 launch
    expect_pass
}

test_an_interface_that_does_not_exist_stops_the_run_at_once() {
    NCCL_SOCKET_IFNAME=nosuch0 launch
    expect_status 4
    expect_finding setup 'no interface.*NCCL_SOCKET_IFNAME=nosuch0'
    expect_json '(.findings | length) == 1 and .checks[1].status == "skip"'
    NCCL_SOCKET_IFNAME='=lo' launch
    expect_pass
}

test_harmful_settings_warn_from_the_environment_and_from_nccl_conf() {
    echo NCCL_PROTO=LL128 >nccl.conf
    NCCL_CONF_FILE=$PWD/nccl.conf NCCL_P2P_DISABLE=1 launch
    expect_status 0
    expect_finding warn 'NCCL_P2P_DISABLE=1 keeps NCCL off NVLink'
    expect_finding warn 'NCCL_PROTO=LL128 in nccl.conf can corrupt'
    NCCL_CONF_FILE=$PWD/nccl.conf NCCL_PROTO=Simple NCCL_P2P_DISABLE=0 launch
    expect_pass
}

test_a_low_limit_on_open_files_warns() {
    ulimit -n 200
    launch
    expect_status 0
    expect_finding warn 'only 200 files.*ulimit -n'
}

test_the_users_step_is_judged_too() {
    TP_VALIDATE_PLUGIN_STEP='tasks=4 gpus-per-task=1 container=1 max-tasks-per-node=4 gpus-per-node=2' launch
    expect_status 0
    expect_finding warn "container, but the host's software"
    expect_finding warn 'tasks share GPUs'
    expect_finding warn 'binding hides.*--gpu-bind=none'
    TP_VALIDATE_PLUGIN_STEP='gpus-per-task=1 gpu-bind=none container=0 max-tasks-per-node=2 gpus-per-node=2' launch
    expect_pass
}

run_tests
