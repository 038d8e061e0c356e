#!/usr/bin/env bash
# Which GPUs are the job's, on a node whose device files are not in NVML's order.
# shellcheck source=tests/standins/nvml/lib.sh
. "$(dirname "$0")/../standins/nvml/lib.sh"

# /dev/nvidia0 is NVML's index 6, and index 0 is /dev/nvidia4.
shuffled() {
    scenario '* count 8' '0 minor 4' '1 minor 5' '2 minor 6' '3 minor 7' '4 minor 2' '5 minor 3' \
        '6 minor 0' '7 minor 1' "$@"
    export SLURMD_NODENAME=n07
}

# task LIST [VISIBLE]: gpu-state in a job that Slurm has given those GPUs.
task() { SLURM_JOB_GPUS=$1 CUDA_VISIBLE_DEVICES=${2:-$1} examine gpu-state; }

# prolog LIST [OPTION...]: the same before the job. A prolog takes its settings from a file.
prolog() {
    printf '%s\n' "sysroot = $PWD/root" "nvml-library = $NVML_FOLDER/libnvidia-ml.so.1" \
        "drain = off" "checks = ${2:-gpu-state}" >conf
    SLURM_JOB_ID=9 SLURM_JOB_GPUS=$1 CUDA_VISIBLE_DEVICES=$1 validate --prolog --config=conf
    expect_status 0 # with drain off, whatever the verdict
    status=$(jq '{hardware: 3, setup: 4, untested: 5}[.verdict] // 0' out)
}

expect_cards() {
    local card wanted=
    for card; do wanted+="${wanted:+,}\"$(uuid "$card")\""; done
    expect_json "[.ranks[].gpu.uuid] == [$wanted]"
}

test_slurms_index_is_the_device_file() {
    local how
    for how in task prolog; do
        shuffled '0 ecc 1'
        $how 0
        expect pass
        expect_cards 6
        expect_json '.ranks[0].gpu.pci == "0000:7a:00.0"'
        shuffled '6 ecc 1'
        $how 0
        expect hardware '0000:7a:00.0'
    done
}

test_gres_conf_decides_the_order() {
    shuffled
    put etc/slurm/gres.conf 'NodeName=n[01-08] Name=gpu File=/dev/nvidia[2-7]' \
        'NodeName=n09 AutoDetect=nvml'
    prolog 0,2
    expect_cards 4 0
    put etc/slurm/gres.conf 'AutoDetect=nvml'
    prolog 0,2
    expect_cards 0 2
}

test_an_uncertain_gpu_gets_passive_checks_only() {
    shuffled
    prolog 0 gpu-state,gpu-memory
    expect_json '.verdict == "untested" and any(.findings[]; .message | test("not in bus order"))'
    expect_json '[.checks[] | select(.status == "pass").name] == ["gpu-state"]'
}

test_under_a_cgroup_indices_count_the_gpus_in_view() {
    scenario '* count 2' '0 minor 5' '1 minor 3' '0 ecc 1'
    task 3,5 1
    expect pass
    expect_cards 1
    scenario '* count 4' '0 handle !4' '2 handle !17'
    task 1,3 0,1
    expect pass
    expect_cards 1 3
}

test_a_prolog_inside_the_jobs_cgroup_misses_no_gpu() {
    scenario '* count 2' '0 minor 5' '1 minor 6'
    put proc/self/cgroup 0::/system.slice/slurmstepd.scope/job_9/step_extern/slurm
    prolog 5,6
    expect pass
    expect_cards 0 1
    examine gpu-state --expect-gpus=8
    expect pass 'gpu-count skipped'
    prolog 5,6,7
    expect hardware 'Slurm allocated it'
    shuffled
    prolog 0
    expect_cards 6
}

test_uuids_and_mig_instances() {
    shuffled '2 mig 3' '2 rows !3'
    CUDA_VISIBLE_DEVICES=$(uuid 5),GPU-00000001 examine gpu-state
    expect_cards 5 1
    CUDA_VISIBLE_DEVICES=MIG-00000002-0003-0000-0000-000000000000 examine gpu-state
    expect pass 'MIG is on'
    expect_json '.ranks[0].gpu | (.uuid | startswith("MIG-00000002-0003")) and .pci == "0000:3a:00.0"'
    CUDA_VISIBLE_DEVICES=MIG-$(uuid 2)/1/0 examine gpu-state
    expect_json '.verdict == "pass" and .ranks[0].gpu.pci == "0000:3a:00.0"'
}

test_a_list_that_names_no_gpu_is_never_hardware() {
    local list
    shuffled
    for list in 8 GPU-ffff GPU-0000 'zero' '%n%s'; do
        CUDA_VISIBLE_DEVICES=$list examine gpu-state
        expect setup 'not one of the 8 GPUs'
    done
    for list in '' -1 NoDevFiles; do
        CUDA_VISIBLE_DEVICES=$list examine gpu-state
        expect untested 'no GPU'
    done
}

test_a_lost_gpu_is_the_jobs_only_if_it_was_given() {
    shuffled '6 handle !15'
    prolog 0,1
    expect hardware "job's GPU 0.*lost"
    expect_json '.findings | length == 1'
    prolog 1,2
    expect pass
    expect_cards 7 4
}

test_a_lost_gpu_is_named_from_the_kernel_modules_list() {
    scenario '* count 2' '1 handle !15'
    put proc/driver/nvidia/gpus/0000:1a:00.0/information 'Model: H100'
    put proc/driver/nvidia/gpus/0000:2a:00.0/information $'Model: \t\t H100' \
        $'GPU UUID: \t GPU-abc' $'Device Minor: \t 1'
    examine gpu-state
    expect hardware '0000:2a:00.0.*lost'
    expect_json '[.findings[].gpus] == [["GPU-abc"]]'
}

test_a_lost_gpu_keeps_the_names_that_nvml_remembers() {
    shuffled '6 pci !15' '6 field !15'
    prolog 0
    expect_json "[.findings[].gpus] == [[\"$(uuid 6)\"]] and .verdict == \"hardware\""
}

test_a_gpu_that_has_vanished_is_hardware() {
    scenario '* count 7'
    prolog 6,7
    expect hardware 'Slurm allocated it'
    scenario '* count 3'
    task 4,5,6,7 0,1,2,3
    expect hardware 'Slurm allocated it'
    scenario '* count 3' '1 minor 2' '2 minor 3'
    put etc/slurm/gres.conf 'Name=gpu File=/dev/nvidia[0-3]'
    prolog 1
    expect hardware 'Slurm allocated it'
    prolog 2
    expect pass
    expect_cards 1
}

run_tests
