#!/usr/bin/env bash
# The scripts of the two guides, as they stand in examples/. Small scripts play the users' programs.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/support/software.bash
source "$TPV_SOURCE/tests/support/software.bash"

CHECKS=gpu-memory,groups
partners_run='until [ $(wc -l <job.out) -ge 2 ]; do sleep 0.1; done'

# program NAME [LINE]: it prints its node and its arguments, and then runs the line.
program() {
    printf '%s\n' '#!/bin/sh' 'echo $SLURMD_NODENAME "$@"' "${2:-}" >"$1"
    chmod 755 "$1"
    PATH=$PWD:$PATH
}

# example NODES NAME ARGUMENT...: the job's user cannot read the source tree.
example() {
    cp "$TPV_SOURCE/examples/$2" .
    finish --nodelist="$1" "${@:2}"
}

# A line for a program: on n2 it breaks the GPU and fails.
break_n2() {
    chmod 666 "$scratch/site.conf"
    site_adds waive=idle-option
    echo "[ \$SLURMD_NODENAME != n2 ] || { echo inject=memory,node=n2 >>$scratch/site.conf; $partners_run; exit 1; }"
}

expect_ran_on() { expect_equal "$(cut -d ' ' -f 1 job.out | sort | xargs) $(job_field ExitCode)" "$1"; }

test_training_starts_only_on_good_nodes() {
    begin
    program torchrun
    example n1,n2 train.sbatch train.py --epochs 1
    expect_ran_on 'n1 n2 0:0'
    expect_text job.out '^n2 --nnodes=2 --nproc-per-node=8 .*--rdzv-endpoint=n1:29500 train.py --epochs 1$'
    expect_summary job.err 'verdict=pass .*ranks=16 '
    site_adds inject=memory,node=n2
    example n1,n2 train.sbatch train.py
    expect_ran_on ' 3:0'
}

expect_sums() { expect_equal "$(uniq -c job.out | xargs) $(job_field ExitCode)" '16 120 0:0'; }

full_real_torchrun_sums_across_nodes() {
    [[ -x ${pytorch:-}/bin/torchrun ]] || skip "conda-forge did not supply PyTorch"
    begin
    printf '%s\n' 'import os, torch, torch.distributed as dist' 'dist.init_process_group("gloo")' \
        'total = torch.tensor(dist.get_rank())' 'dist.all_reduce(total)' \
        'os.write(1, f"{total.item()}\n".encode())' 'dist.destroy_process_group()' >train.py
    export PATH=$pytorch/bin:$PATH
    example n1,n2 train.sbatch train.py
    expect_sums
    site_adds inject=memory,node=n2 waive=idle-option
    example n1,n2,n3 spares.sbatch train.py
    expect_sums
    example n1,n2,n3 restart.sbatch train.py
    expect_sums
}

test_serving_tests_its_tensor_parallel_group() {
    begin
    program vllm
    site_adds report=report.json
    example n1 serve.sbatch my-model
    expect_equal "$(<job.out)" 'n1 serve my-model --tensor-parallel-size=8'
    expect_json '.checks[] | select(.name == "groups") | .status == "pass" and (.detail | test("tp 8"))' report.json
}

test_the_container_is_started_for_the_checks_too() {
    begin
    printf '%s\n' '#!/bin/sh' 'echo $1 $2 $3 >>starts; shift 3; exec "$@"' >apptainer
    chmod 755 apptainer
    PATH=$PWD:$PATH example n1,n2 container.sbatch train.sif printenv TP_VALIDATE_VERDICT
    expect_equal "$(uniq -c job.out | xargs)" '16 pass'
    expect_equal "$(uniq -c starts | xargs)" '18 exec --nv train.sif'
}

test_a_spare_replaces_a_bad_node() {
    begin
    program torchrun
    site_adds inject=memory,node=n2 waive=idle-option
    example n1,n2,n3 spares.sbatch train.py
    expect_ran_on 'n1 n3 0:0'
    expect_text job.out '^n3 --nnodes=2 --nproc-per-node=8 '
    expect_text job.err 'has released n2'
}

test_a_job_with_spares_is_requeued_when_a_node_breaks() {
    begin
    program torchrun "$(break_n2)"
    cp "$TPV_SOURCE/examples/spares.sbatch" .
    scontrol update NodeName=n4 State=DRAIN Reason='kept for the second run'
    submit spares.sbatch train.py
    wait_until 30 test -s job.out
    scontrol update NodeName=n4 State=RESUME
    wait_until 90 job_is COMPLETED
    expect_ran_on 'n1 n1 n2 n3 0:0'
    expect_equal "$(job_field Restarts) $(job_field ExcNodeList)" '1 n2'
}

test_the_restart_loop_leaves_a_broken_node_and_gives_up_on_a_bug() {
    begin
    program torchrun "$(break_n2)"
    example n1,n2,n3 restart.sbatch train.py
    expect_ran_on 'n1 n1 n2 n3 0:0'

    site_adds inject=memory,node=n1
    example n1,n2,n3 restart.sbatch train.py
    expect_ran_on ' 3:0'

    begin
    program torchrun "$partners_run; exit 7"
    example n1,n2,n3 restart.sbatch train.py
    expect_equal "$(wc -l <job.out) $(job_field JobState)" '2 FAILED'
}

test_the_health_check_follows_nhc_and_keeps_its_reason() {
    begin
    program nhc
    sed "s|/usr/sbin/nhc|$PWD/nhc|; s|/usr/share/tp-validate/slurm|$scratch/tpv/share|" \
        "$TPV_SOURCE/examples/health-check.sh" >check
    site_adds inject=memory,rank=0 ranks=1
    hook "set -- \"\$@\" --config=$scratch/site.conf"
    scontrol update NodeName=n2 State=DRAIN Reason='NHC: check_fs_mount'
    for node in n1 n2; do
        SLURMD_NODENAME=$node TP_VALIDATE_PLUGIN_COMMAND=$TPV_COMMAND capture sh check
        expect_text out "^$node$"
    done
    has_reason n1
    expect_equal "$(reason_of n2)" 'NHC: check_fs_mount'
}

full_the_demo_tells_its_three_stories() {
    capture "$TPV_SOURCE/slurm/demo.sh"
    expect_status 0
    expect_text out '^the program runs on n3$'
    expect_text err 'has found broken hardware on n2'
    expect_text out '^After +hardware on n2$'
}

# torchrun listens on every address, and looks the nodes up by name.
enter_own_network() {
    if [[ -z ${TPV_INSIDE:-} ]]; then
        unshare --net --mount true || skip "namespaces cannot be made here"
        pytorch=$([[ -n ${TPV_FULL:-} ]] && from_conda pytorch pytorch-cpu && echo "$conda")
        TPV_INSIDE=1 pytorch=$pytorch exec unshare --net --mount bash "$0"
    fi
    ip link set lo up
    ip address add 10.0.0.1/32 dev lo # without it, getaddrinfo finds no address configured
    mkdir -p /run/tp-validate
    mount -t tmpfs -o mode=755 none /run/tp-validate
    echo "127.0.0.1 localhost $(uname -n) n1 n2 n3 n4" >/run/tp-validate/hosts
    mount --bind /run/tp-validate/hosts /etc/hosts
}

become_root "$@"
enter_own_network
stage_plugin
NODES=4 GPUS=8 CPUS=64 EXTRA_CONF=$(short_credentials) start_cluster
run_tests
