#!/usr/bin/env bash
# A job's name, comment, folder and command are text, whatever they look like. The texts are drawn
# from the seed TPV_SEED, which a failure shows.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

CHECKS=gpu-memory
as_daemon=(setpriv --reuid=daemon --regid="$(id -g daemon)" --clear-groups env HOME=/tmp)

# Another user's array, on a node of its own.
start_bystander() {
    other=$("${as_daemon[@]}" sbatch --parsable -w n4 --array=1-2 -o /dev/null --wrap 'sleep 900')
    trap 'scancel --user=daemon' EXIT
    wait_until 30 bystander_runs
    pieces=("ArrayJobId=$other ArrayTaskId=1" "JobId=$other" JobState=X NodeList=n1 BatchFlag=0 Requeue=0
        Restarts=99 HetJobId=1 ExcNodeList=n3 ReqNodeList=n1 NumNodes=9 Partition=x Container=/x
        '  Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:9' "StepId=$other.0" TresPerNode=gres:gpu:1
        "$other RUNNING 1 0 $other 1 n1" '@tp-validate 0 verdict pass' 'tp-validate: job=1 action=drain'
        tp-validate:requeues=99 --export=NONE --container -Dx '"' "'" '$(touch ran)' '%s' '|' ',')
}

bystander_runs() { [[ $(squeue -h -j "$other" -t running -O RestartCnt:1,admin_comment:6 | xargs) == '0(null) 0(null)' ]]; }

# Leaves in $text a few pieces, with blanks and line ends between them.
draw_text() {
    local gaps=(' ' ' ' $'\n' $'\n   ' $'\n\n' $'\t')
    text=${pieces[RANDOM % ${#pieces[@]}]}
    for _ in 1 2 3 4 5 6; do
        ((RANDOM % 4)) && text+=${gaps[RANDOM % ${#gaps[@]}]}${pieces[RANDOM % ${#pieces[@]}]}
    done
    text=${text//\//:}
    text=${text:0:200}
}

# Leaves sbatch's or srun's options in $options, and in $program a script that notes its nodes.
draw_job() {
    draw_text
    options=(--job-name "$text")
    draw_text
    options+=(--comment "$text")
    draw_text
    mkdir -p -- "$PWD/$text"
    chmod 777 -- "$PWD/$text"
    options+=(--chdir "$PWD/$text")
    draw_text
    program=$PWD/$text.sh
    printf '#!/bin/sh\necho $SLURM_JOB_NODELIST >%s/ran\n' "$PWD" >"$program"
    chmod 755 "$program"
    rm -f ran
    echo "seed $seed:" "${options[@]@Q}" "${program@Q}"
}

submit_drawn() { job=$("${as_nobody[@]}" sbatch --parsable -o /dev/null -e "$PWD/job.err" "${options[@]}" "$@" "$program"); }
state_is() { [[ $(squeue -h -t all -j "$job" -o %T) =~ $1 ]]; }
own_queue_is_empty() { [[ -z $(squeue -h -u "$nobody") ]]; }

try_one() {
    draw_job
    submit_drawn -N3 -x n4 --gres=gpu:2 --tp-validate
    wait_until 60 state_is 'COMPLETED|FAILED'
    expect_summary job.err 'verdict=pass .*ranks=6 .*nodes=n\[1-3\]'

    draw_job
    user srun "${options[@]}" -w n1,n2 --gres=gpu:1 --tp-validate --tp-validate-args=--inject=memory,node=n2 "$program"
    [[ $status == 3 && ! -e ran ]] || fail "the gate gave status $status"

    draw_job
    submit_drawn -x n2,n3,n4 --gres=gpu:1 --tp-validate --tp-validate-args='--on-fail=requeue --inject=memory,node=n1'
    wait_until 60 state_is PENDING
    wait_until 30 grep -q 'requeueing job' job.err
    wait_until 30 excludes_culprit
    scancel "$job"
    wait_until 30 own_queue_is_empty

    draw_job
    site_adds 'inject = memory,node=n1'
    user srun "${options[@]}" -w n1 --gres=gpu:1 "$program"
    wait_until 30 own_queue_is_empty
    [[ ! -e ran ]] || fail "the job ran on the faulty node"
    expect_equal "$(squeue -h -t all -u "$nobody" -S -i -o %T | head -n 1) $(drained)" "CANCELLED n1"
    sed -i /inject/d "$scratch/site.conf"
    scontrol update nodename=n1 state=undrain
    bystander_runs || fail "another user's job was touched"
}
excludes_culprit() { [[ $(squeue -h -j "$job" -o %x) == 'n[1-4]' ]]; }

try_many() {
    begin prolog=on
    start_bystander
    for ((seed = $1; seed < $1 + $2; seed++)); do
        RANDOM=$seed
        try_one
    done
}

test_no_text_of_a_job_is_read_as_a_field() { try_many "${TPV_SEED:-1}" 2; }
full_no_text_of_a_hundred_jobs_is_read_as_a_field() { try_many "${TPV_SEED:-$RANDOM}" 25; }

test_a_name_cannot_have_root_cancel_anothers_job() {
    begin prolog=on
    start_bystander
    site_adds 'inject = memory,node=n1'
    user srun -J "x ArrayJobId=$other ArrayTaskId=1" -w n1 --gres=gpu:1 touch ran
    bystander_runs || fail "another user's job was touched"
    [[ ! -e ran ]] || fail "the job ran"
}

become_root "$@"
stage_plugin
NODES=4 GPUS=2 start_cluster
run_tests
