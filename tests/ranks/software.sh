#!/usr/bin/env bash
# Whose NCCL is tested, and ranks behind a launcher.
# shellcheck disable=SC2016 # $ORIGIN is for the loader
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"
# shellcheck source=tests/support/software.bash
source "$TPV_SOURCE/tests/support/software.bash"

unset "${!CUDA_@}" "${!CONDA_@}" "${!PYTHON@}" VIRTUAL_ENV
PACKAGES=lib/python3.11/site-packages

# The system has NCCL 2.18.3.
node() {
    driver_in system
    nccl_in system 21803
    mkdir mail
    export LD_LIBRARY_PATH=$PWD/system FAKE_MAIL=$PWD/mail HOME=$PWD
}

# finds PROGRAM VERSION SOURCE FOUND [OPTION...]
finds() {
    TP_VALIDATE_PLUGIN_PROGRAM=$1 validate --checks=collectives --level=quick "${@:5}"
    expect_status 0
    expect_json ".nccl | [.version, .source, .found] == [\"$2\", \"$3\", \"$4\"]"
    [[ ! -e ran ]] || fail "the user's program was run"
}

# linked FILE NCCL_FOLDER OPTION...: it needs NCCL, and leaves ./ran if it is loaded.
linked() {
    mkdir -p "$(dirname "$1")"
    echo 'int creat(const char *, unsigned), ncclGetVersion(int *);
        __attribute__((constructor)) int main(void) { return ncclGetVersion(&(int){ creat("ran", 0644) }); }' |
        cc -x c - -x none -o "$1" "$2/libnccl.so.2" -Wl,--allow-shlib-undefined "${@:3}"
}

script() {
    printf '%s\n' "${@:2}" >"$1"
    chmod 755 "$1"
}

test_a_python_program_gets_its_environments_nccl() {
    node
    wheel 'my venv' 22005
    wheel other 22105
    script 'my venv/bin/vllm' '#!/bin/sh' "'''exec' \"$PWD/my venv/bin/python\" \"\$0\""
    script other/bin/torchrun "#!$PWD/other/bin/python"
    script train.py $'#!/usr/bin/env -S python -u\r'
    export PATH="$PWD/my venv/bin:$PATH" VIRTUAL_ENV=$PWD/other
    for program in 'python train.py' 'vllm serve' ./train.py 'timeout -k 5 60 nice python -m x'; do
        finds "$program" 2.20.5 environment python
    done
    expect_json ".nccl.path == \"$PWD/my venv/$PACKAGES/nvidia/nccl/lib/libnccl.so.2\""
    finds other/bin/torchrun 2.21.5 environment python
    PYTHONPATH=/nowhere:$PWD/other/$PACKAGES finds python 2.21.5 environment python
}

test_an_environment_sees_its_base_only_if_it_says_so() {
    node
    wheel venv 22005
    rm -r venv/lib
    nccl_in base/local/lib/python3.11/dist-packages/nvidia/nccl/lib 22304
    finds venv/bin/python 2.18.3 system loader
    echo 'include-system-site-packages = true' >>venv/pyvenv.cfg
    finds venv/bin/python 2.23.4 environment python
    nccl_in ".local/$PACKAGES/nvidia/nccl/lib" 22403
    finds base/bin/python3.11 2.24.3 environment python
    PYTHONNOUSERSITE=1 finds base/bin/python3.11 2.23.4 environment python
}

test_uv_and_conda_run_another_environment_than_their_own() {
    node
    wheel .venv 22005
    wheel conda 22105
    mkdir -p conda/envs/train/conda-meta
    nccl_in conda/envs/train/lib 22203
    script conda/bin/conda "#!$PWD/conda/bin/python"
    cp /bin/true uv
    finds './uv run train.py' 2.20.5 environment python
    finds 'conda/bin/conda run -n train python -p x' 2.22.3 environment python
    finds 'conda/bin/conda run --prefix=conda/envs/train x' 2.22.3 environment python
    finds 'conda/bin/conda run -n other python' 2.18.3 system loader
}

test_pytorchs_run_path_decides_and_a_hidden_nccl_warns() {
    local torch=venv/$PACKAGES/torch/lib/libtorch_cuda.so
    node
    wheel venv 22005
    mkdir "venv/$PACKAGES/nvidia_nccl_cu12-2.20.5.dist-info"
    linked $torch system -shared -fPIC -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../../nvidia/nccl/lib'
    finds venv/bin/python 2.20.5 environment python
    expect_pass
    linked $torch system -shared -fPIC -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../../nvidia/nccl/lib'
    finds venv/bin/python 2.18.3 environment python
    expect_finding warn 'load NCCL 2.18.3 from .*/system/.*environment.s 2.20.5 from .*/nvidia/nccl/'
    echo 22705 >system/libnccl.so.2.version
    finds venv/bin/python 2.27.5 environment python
    expect_pass
}

test_a_program_gets_what_it_is_linked_against_or_what_is_preloaded() {
    node
    nccl_in app/lib 22403
    nccl_in patched 22501
    linked app/bin/train app/lib -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib'
    ln -s app/bin/train train
    finds ./train 2.24.3 environment program
    TP_VALIDATE_PLUGIN_CHANGES=LD_PRELOAD=$PWD/patched/libnccl.so.2 finds ./train 2.25.1 environment preload
}

test_where_it_cannot_be_known_the_report_says_which_was_tested() {
    node
    wheel venv 22005
    script job.sh '#!/bin/sh' 'touch ran'
    echo 'int creat(const char *, unsigned); int main(void) { return creat("ran", 0644) < 0; }' |
        cc -x c -static -o static -
    finds ./job.sh 2.18.3 system loader
    finds ./static 2.18.3 system loader
    VIRTUAL_ENV=$PWD/venv finds ./job.sh 2.20.5 environment active-environment
    CONDA_PREFIX=$PWD/venv CONDA_DEFAULT_ENV=train finds '' 2.20.5 environment active-environment
    CONDA_PREFIX=$PWD/venv CONDA_DEFAULT_ENV=base finds '' 2.18.3 system loader
    capture "$TPV_COMMAND" --checks=collectives --level=quick
    expect_text out 'NCCL +2.18.3 from .*/system/libnccl.so.2, on the library path.*--nccl-library'
}

test_the_option_beats_the_program() {
    node
    wheel venv 22005
    wheel other 22105
    finds venv/bin/python 2.18.3 system option --nccl-library=System
    for choice in other "other/$PACKAGES/nvidia/nccl"{,/lib,/lib/libnccl.so.2}; do
        finds venv/bin/python 2.21.5 option option "--nccl-library=$choice"
    done
    validate --checks=collectives --nccl-library=mail
    expect_finding setup mail/libnccl.so.2
    TP_VALIDATE_PLUGIN_STEP=unasked=1 validate --checks=collectives --nccl-library=mail
    expect_status 5
    echo text >"venv/$PACKAGES/nvidia/nccl/lib/libnccl.so.2"
    VIRTUAL_ENV=$PWD/venv validate --checks=collectives
    expect_status 5
    expect_finding untested 'venv/.*/libnccl.so.2'
}

test_roots_run_loads_nothing_that_a_job_chose() {
    node
    wheel venv 22005
    cp "$TPV_BUILD/tests/standins/nvml/.libs/libnvidia-ml.so.1" system || skip "there is no stand-in NVML"
    printf '%s\n' '* count 1' '0 uuid GPU-00000000-0000-0000-0000-000000000000' >nvml
    TPV_NVML_SCENARIO=$PWD/nvml VIRTUAL_ENV=$PWD/venv TP_VALIDATE_PLUGIN_LAUNCHER=/bin/false \
        TP_VALIDATE_PLUGIN_CHANGES=FAKE_NCCL_VERSION=22105 \
        finds venv/bin/python 2.18.3 system option --prolog --drain=off --nccl-library=auto
}

test_the_report_lists_every_setting_in_force() {
    node
    printf '%s\n' NCCL_IB_TC=106 NCCL_IB_SL=1 NCCL_DEBUG_SUBSYS=NET >.nccl.conf
    NCCL_IB_SL=2 NCCL_IB_TIMEOUT=9 NCCL_DEBUG=WARN TP_VALIDATE_PLUGIN_CHANGES='NCCL_IB_SL=3 NCCL_IB_TIMEOUT' \
        validate --checks=collectives --level=quick
    expect_json '.nccl.settings == {NCCL_IB_TC: "106", NCCL_IB_SL: "3", NCCL_DEBUG: "WARN", NCCL_DEBUG_SUBSYS: "NET"}'
}

test_a_launcher_that_clears_the_environment_is_started_once_for_all_ranks() {
    need_preloading
    script launcher '#!/bin/sh' 'echo >>starts' 'exec env -i "$@"'
    rehearse 4 --launcher=./launcher
    expect_pass
    expect_json '.world == 4 and (.checks[] | select(.name == "peer-access").status) == "pass"'
    [[ $(wc -l <starts) == 1 ]] || fail "the launcher was started $(wc -l <starts) times"
}

test_faults_are_traced_behind_a_launcher_too() {
    need_preloading
    rehearse 4 --checks=collectives --launcher='env -i' --inject=crash,rank=2
    expect_culprits hardware '[[2]]'
    expect_finding hardware 'signal 6'
    rehearse 4 --checks=collectives --launcher='env -i PATH_OFF=1' --inject=corrupt,rank=1,unless=PATH_OFF
    expect_pass
}

test_a_launcher_that_fails_is_named_and_blames_nobody() {
    local case
    need_native "QEMU does not tell why a program cannot be started"
    script fails '#!/bin/sh' 'echo "no image $1" >&2' 'exit 9'
    script closes '#!/bin/sh' 'exec "$@" 4>&-'
    for case in './fails big.sif:status 9.*no image big.sif' './absent:./absent cannot be run' \
        'true:status 0, and started no rank' './closes:closed descriptor 4'; do
        rehearse 2 --launcher="${case%%:*}"
        expect_status 5
        expect_json '[.findings[].id] == ["launcher"]'
        expect_finding untested "${case#*:}"
    done
    rehearse 2 --timeout=1 --launcher='sh -c "exec sleep 60"'
    expect_finding untested 'had not started after 1 s'
    for case in "'open" ' '; do
        rehearse 2 --launcher="$case"
        expect_status 2
    done
}

test_a_container_that_ends_in_mid_run_blames_nobody() {
    need_preloading
    rehearse 2 --launcher='timeout -s KILL 0.5' --level=deep --checks=burn-in --duration=5
    expect_status 5
    expect_finding untested 'container'
}

# in_image GLIBC: validates inside ./image.
in_image() {
    unshare --user --map-root-user --mount true || skip "users cannot make namespaces here"
    need_native "the image is made of the host's programs"
    image image "$@"
    script launcher '#!/bin/sh' 'mount --rbind /proc image/proc && mount --rbind /dev image/dev &&' \
        "exec env -i FAKE_MAIL=/tmp FAKE_GPUS=2 \$(cat image/etc/environment) $(command -v chroot) image \"\$@\""
    validate --level=quick --checks=collectives --launcher='unshare --user --map-root-user --mount ./launcher'
    expect_pass
    expect_json '.world == 2 and (.nccl | [.version, .path, .source, .settings]) ==
        ["2.26.2", "/opt/lib/libnccl.so.2", "container", {NCCL_FROM: "image", NCCL_IB_TC: "106"}]'
}

test_an_image_needs_nothing_of_ours_but_an_nccl() {
    in_image
    rm image/opt/lib/libnccl.so.2
    validate --checks=collectives --launcher='unshare --user --map-root-user --mount ./launcher'
    expect_status 5
    expect_finding untested 'in the container, NCCL is missing'
}

full_an_image_may_have_an_older_c_library() {
    need_old_glibc
    in_image "$old_glibc"
}

emulate_small_pages
run_tests
