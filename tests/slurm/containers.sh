#!/usr/bin/env bash
# The job's own software: its variables, its Python and its container.
#
#   PYXIS   the path of spank_pyxis.so, unless it is where its package puts it. enroot must be on PATH
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"
# shellcheck source=tests/support/software.bash
source "$TPV_SOURCE/tests/support/software.bash"

export NODES=2 GPUS=2
OUTCOME='echo "$TP_VALIDATE_VERDICT/$TP_VALIDATE_CULPRITS"'

# The host has NCCL 2.18.3.
begin_on_standins() {
    begin "$@"
    site_says checks=collectives level=quick "report=$PWD/report.json"
    driver_in system
    nccl_in system 21803
    mkdir -m 777 mail
    export LD_LIBRARY_PATH=$PWD/system FAKE_MAIL=$PWD/mail FAKE_GPUS=2
}

# plug_in first|last LINE: another plugin.
plug_in() { sed -i "$([[ $1 == first ]] && echo 1i || echo '$a') required $2" "$cluster/plugstack.conf"; }

# Leaves in $standin a plugin that hides ./hidden from the tasks that ask for a container.
build_standin() {
    "${as_nobody[@]}" unshare --user --mount true || skip "users cannot make namespaces here"
    build_container_plugin
    mkdir hidden
    standin="$PWD/container.so $PWD/hidden"
    export PYXIS_CONTAINER_IMAGE=image
}

expect_images_software() {
    expect_summary err 'verdict=pass .*ranks=4 .*nccl=2.26.2'
    expect_json '.nccl | [.path, .source, .settings] ==
        ["/opt/lib/libnccl.so.2", "container", {NCCL_FROM: "image", NCCL_IB_TC: "106"}]' report.json
    rm report.json
}

test_the_program_finds_the_verdict_and_the_culprits() {
    local bad=--tp-validate-args='--checks=gpu-memory --inject=memory,node=n2 --on-fail=continue'
    begin
    user srun -N2 --export=NONE --tp-validate /bin/sh -c "$OUTCOME"
    expect_equal "$(xargs <out)" "pass/ pass/"
    user srun -N2 --tp-validate "$bad" sh -c "$OUTCOME"
    expect_equal "$(xargs <out)" "hardware/n2 hardware/n2"
    submit -N2 --tp-validate "$bad" --wrap "$OUTCOME; srun -N1 -n1 sh -c '$OUTCOME'"
    wait_until 60 job_has_ended
    expect_equal "$(xargs <job.out)" "hardware/n2 hardware/n2"

    # Here the gate has decided before the step is launched.
    begin default=quick
    site_says level=wrong
    user srun --gres=gpu:1 --export=NONE /bin/sh -c "$OUTCOME"
    expect_equal "$(cat out)" untested/
}

test_the_programs_python_and_variables_are_the_ones_tested() {
    begin_on_standins
    wheel venv 22005
    printf '%s\n' '#!/bin/sh' 'echo export NCCL_IB_TC=106' >prolog
    chmod 755 prolog
    user srun -N2 --gres=gpu:2 --task-prolog="$PWD/prolog" --tp-validate \
        env 'NCCL_IB_HCA=a b' CUDA_VISIBLE_DEVICES=1 "PATH=$PWD/venv/bin" python
    expect_summary err 'verdict=pass .*ranks=4 .*nccl=2.20.5'
    expect_no_text err 'tested NCCL'
    expect_json '.nccl.settings == {NCCL_IB_HCA: "a b", NCCL_IB_TC: "106"}' report.json
    user srun --gres=gpu:2 --tp-validate sh -c true
    expect_text err 'tested NCCL 2.18.3 from .*--nccl-library'
}

test_a_step_that_takes_too_few_of_the_jobs_cpus_is_warned() {
    begin
    user salloc -N1 -n4 --gres=gpu:2 srun -n1 -c1 --tp-validate true
    expect_text err 'finding=warn .*id=few-cpus'
}

test_ranks_join_the_tasks_container_whichever_plugin_comes_first() {
    local order
    build_standin
    for order in first last; do
        begin_on_standins
        plug_in $order "$standin"
        nccl_in hidden 22105 # the host would load this one
        LD_LIBRARY_PATH=$PWD/hidden:$LD_LIBRARY_PATH SLURM_IN_CONTAINER=plain \
            user srun -N2 -n4 --gpus-per-task=1 --gpu-bind=none --tp-validate \
            sh -c "$OUTCOME"'; ls hidden; env | grep SLURM_TP_VALIDATE; ls /proc/$$/fd'
        expect_equal "$status $(sort -u out | xargs)" "0 0 1 2 pass/"
        expect_summary err 'verdict=pass .*ranks=4 .*nccl=2.18.3'
        expect_json '.nccl | .source == "container" and .settings == {NCCL_FROM: "image"}' report.json
        rm -r mail report.json
    done
    SLURM_IN_CONTAINER=plain user srun --gres=gpu:2 --tp-validate --tp-validate-args=--launcher=off true
    expect_text err 'finding=warn .*id=container'
}

test_a_container_that_does_not_start_is_named() {
    build_standin
    begin
    plug_in last "$standin"
    SLURM_IN_CONTAINER=missing user srun -N2 --tp-validate touch ran
    expect_text err 'finding=untested .*id=launcher'
    [[ $status != 0 && ! -e ran ]] || fail "status $status"
    expect_nothing_left
}

full_a_slow_import_takes_none_of_the_timeout() {
    build_standin
    begin
    plug_in last "$standin"
    SLURM_IN_CONTAINER=slow user srun -N2 --tp-validate --tp-validate-args=--timeout=4 echo ran
    expect_equal "$status $(xargs <out)" "0 ran ran"
    expect_summary err verdict=pass
}

test_apptainers_words_become_the_launcher() {
    begin default=quick
    printf '%s\n' '#!/bin/sh' 'echo "$*" >>calls' 'while [ "$1" != image ]; do [ $# = 1 ] && exit 9; shift; done' \
        'shift' 'exec env -i "$@"' >apptainer
    chmod 755 apptainer
    user srun -N2 --gres=gpu:2 --tp-validate ./apptainer exec -e -B 'a b' image /bin/echo ran
    expect_equal "$status $(xargs <out)" "0 ran ran"
    expect_summary err 'verdict=pass .*ranks=4'
    expect_equal "$(grep -c '^exec -e -B a b image /proc/self' calls)" 2

    # Neither a launcher that fails nor a wrong library stops a job that did not ask.
    site_adds 'launcher = ./apptainer exec absent # of the site'
    user srun --gres=gpu:2 echo ran
    expect_equal "$status $(cat out)" "0 ran"
    expect_text err 'finding=untested .*id=launcher .*status 9'
    begin_on_standins default=quick
    site_adds "nccl-library=$PWD/system/libcuda.so.1"
    user srun --gres=gpu:2 echo ran
    expect_equal "$status $(cat out)" "0 ran"
    expect_text err 'finding=untested .*id=nccl-library .*not an NCCL'
}

full_two_nodes_validate_inside_apptainer() {
    local options
    need_old_glibc
    from_conda apptainer apptainer
    begin_on_standins
    image image "$old_glibc"
    export PATH=$conda/bin:$PATH
    echo export FAKE_MAIL=/mail FAKE_GPUS=2 >>image/.singularity.d/env/90-environment.sh
    mkdir image/mail
    "${as_nobody[@]}" apptainer -s exec image true || skip "Apptainer cannot run here"
    for options in '' --cleanenv --containall; do
        user srun -N2 --gres=gpu:2 --tp-validate apptainer -s exec $options -B mail:/mail image echo ran
        expect_equal "$status $(xargs <out)" "0 ran ran"
        cat err
        expect_images_software
    done
    user srun -N2 --gres=gpu:2 --tp-validate apptainer exec absent.sif true
    expect_status 5
    expect_text err 'finding=untested .*id=launcher .*absent.sif'

    site_says backend=host level=quick
    user srun -N2 --gres=gpu:2 --tp-validate apptainer -s exec --containall image true
    expect_summary err 'verdict=pass .*ranks=4'
}

full_two_nodes_validate_inside_pyxis_and_import_once() {
    local order pyxis=${PYXIS:-$(find /usr/lib /usr/lib64 /usr/local/lib -name spank_pyxis.so -print -quit)}
    { [[ -e $pyxis ]] && hash enroot mksquashfs; } || skip "pyxis and enroot are not installed"
    need_old_glibc
    image image "$old_glibc"
    mksquashfs image image.sqsh -quiet -no-progress -all-root
    mkdir -m 777 data

    # The nodes share one host, so each gets folders of its own. A removal is not told its node.
    printf '%s\n' '#!/bin/sh' "echo \"\$1 \$SLURMD_NODENAME\" >>$PWD/data/calls" \
        "[ -n \"\$SLURMD_NODENAME\" ] || { mkdir $PWD/data/first && SLURMD_NODENAME=n1 || SLURMD_NODENAME=n2; }" \
        "export ENROOT_RUNTIME_PATH=$PWD/data/run-\$SLURMD_NODENAME ENROOT_CACHE_PATH=$PWD/data/cache" \
        "export ENROOT_DATA_PATH=$PWD/data/\$SLURMD_NODENAME PATH=$PATH" "exec $(command -v enroot) \"\$@\"" >enroot
    install -D enroot "$scratch/bin/enroot"
    mkdir data/pyxis
    for order in first last; do
        begin_on_standins
        plug_in $order "$pyxis runtime_path=$PWD/data/pyxis"
        user srun -N2 --gres=gpu:2 --tp-validate --container-image=./image.sqsh --container-mounts="$PWD/mail" \
            sh -c "$OUTCOME"
        cat err
        expect_equal "$status $(xargs <out)" "0 pass/ pass/"
        expect_images_software
        wait_until 20 queue_is_empty
        expect_equal "$(grep -c create data/calls) $(find data/n? -mindepth 1 | wc -l)" "2 0"
        cat data/calls
        rm -r data/calls data/first mail
    done
    user srun -N2 --tp-validate --container-image=./absent.sqsh true
    expect_text err 'finding=untested .*id=launcher'
}

become_root "$@"
stage_plugin
PATH=$scratch/bin:$PATH start_cluster
run_tests
