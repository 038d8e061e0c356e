#!/usr/bin/env bash
# The job's record under a real slurmdbd.
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

is_forgotten() { ! scontrol show job "$job" &>/dev/null; }

full_sacct_and_explain_show_the_verdict_once_slurmctld_has_forgotten() {
    hash mariadbd slurmdbd || skip "slurmdbd and MariaDB are not installed"
    ACCOUNTING=1 NODES=2 GPUS=1 own_cluster MinJobAge=2
    CHECKS=gpu-memory begin
    chmod 666 "$scratch/site.conf"
    submit -N2 --gres=gpu:1 --comment='bill 42' --tp-validate --wrap "echo inject = memory,node=n2 >>$scratch/site.conf; exit 6"
    wait_until 180 is_forgotten
    expect_equal "$(sacct -a -X -n -P -j "$job" -o ExitCode,Comment)" '6:0|bill 42 tp-validate:pass;after=hardware:n2'
    user "$TPV_COMMAND" explain "$job"
    expect_status 3
    expect_text out '^After +hardware on n2$'
}

become_root "$@"
[[ -n ${TPV_FULL:-} ]] || exit 77
stage_plugin
PATH=$PATH:/usr/sbin run_tests
