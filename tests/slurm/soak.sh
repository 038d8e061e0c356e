#!/usr/bin/env bash
# Healthy jobs of several users, each disturbed at a random moment, with the prolog on. The choices
# are drawn from TPV_SEED; TPV_SOAK_JOBS is their number.
# shellcheck disable=SC2016 # variables are for the job's shell
# shellcheck source=tests/slurm/common.bash
source "$(dirname "$0")/common.bash"

users=(nobody daemon bin)

id_of() { squeue -h -t all -n "$1" -o %A | grep . >"$1.id"; }
has_left() { [[ -z $(squeue -h -j "$1" 2>&1) ]]; }

# An order that a stalled controller gets may be carried out and still fail, so the state decides.
# is_done STATES COMMAND... JOB
is_done() {
    local state
    "${@:2}" 2>>orders.err && return
    state=$(squeue -h -t all -j "${*: -1}" -o %T 2>>orders.err) && [[ $state =~ ^($1)$ ]] &&
        echo "${*:2} failed, and the job is $state" >&2
}
ended='COMPLETING|COMPLETED|CANCELLED|FAILED'

# processes_of JOB PATTERN: of those that this cluster runs for that job, its prolog included.
processes_of() {
    local pid
    for pid in $(pgrep -f "$2"); do
        [[ $(readlink "/proc/$pid/exe") == "$scratch"/* ]] &&
            grep -qsxz "SLURM_JOB_ID=$1" "/proc/$pid/environ" && echo "$pid"
    done
}

# disturb KIND JOB CLIENT
disturb() {
    local victim
    case $1 in
    warning) scancel --signal=USR1 "$2" 2>>orders.err ;;
    suspension)
        ! scontrol suspend "$2" 2>>orders.err || sleep $((1 + RANDOM % 4))
        wait_until 60 is_done "RUNNING|PENDING|CONFIGURING|$ended" scontrol resume "$2"
        ;;
    stall) flock -n stalling bash -c "$(declare -f stall); cluster=$cluster; stall 4; wait" ;;
    scancel) wait_until 60 is_done "$ended" scancel "$2" ;;
    TERM | INT | KILL)
        if [[ -n $3 ]]; then kill -s "$1" "$3"; else scancel --full --signal="$1" "$2"; fi 2>>orders.err
        ;;
    rank | task)
        victim=$(processes_of "$2" "$([[ $1 == rank ]] && echo '^tpv-rank' || echo bin/tp-validate)" | shuf -n 1) 2>>orders.err
        [[ -z $victim ]] || kill -KILL "$victim" 2>>orders.err
        ;;
    esac || true
}

# one_job USER NAME: appends what was done, and whether the program ran, to ./results.
one_job() {
    local kinds=(none warning warning suspension suspension stall scancel TERM INT KILL rank task)
    local kind=${kinds[RANDOM % ${#kinds[@]}]} way=$((RANDOM % 3)) client='' id
    local as=(setpriv --reuid="$1" --regid="$(id -g "$1")" --clear-groups env HOME=/tmp)
    local job=(-J "$2" -N$((1 + RANDOM % 2)) --gres=gpu:1) gate=(--tp-validate=deep --tp-validate-args=--duration=1.5)

    # A warning that finds the program is the program's, so that has already left its mark.
    case $way in
    0) "${as[@]}" srun "${job[@]}" "${gate[@]}" touch "$2.ran" 2>"$2.err" & client=$! ;;
    1) "${as[@]}" sbatch -Q -o "$2.err" "${job[@]}" "${gate[@]}" --wrap "touch $2.ran" ;;
    2) "${as[@]}" sbatch -Q -o "$2.err" "${job[@]}" --wrap "srun ${gate[*]} touch $2.ran" ;;
    esac
    wait_until 120 id_of "$2"
    id=$(head -n 1 "$2.id")

    # Until the gate has begun, Slurm ends any job for a warning, with or without us.
    [[ $kind != warning ]] || wait_until 120 test -e "$id.validating"
    sleep "$((RANDOM % 1500))e-3"
    disturb "$kind" "$id" "$client"
    wait_until 240 has_left "$id"
    [[ -z $client ]] || wait "$client" || true
    echo "$kind $([[ -e $2.ran ]] && echo ran || echo stopped) $2" >>results
}

full_disturbed_jobs_leave_no_trace() {
    local seed=${TPV_SEED:-$RANDOM} count=${TPV_SOAK_JOBS:-300} bystander workers=() worker
    echo "seed $seed"
    begin prolog=on
    site_says backend=host checks=tp-allreduce,burn-in duration=0.1
    hook "[ -z \"\$TP_VALIDATE_PLUGIN_ATTEMPT\" ] || touch $PWD/\$SLURM_JOB_ID.validating"
    bystander=$(sbatch --parsable -N4 -o /dev/null --wrap 'srun sleep 9000')
    trap 'scancel --user=root' EXIT
    for worker in "${!users[@]}"; do
        (
            RANDOM=$((seed + worker))
            for ((i = worker; i < count; i += ${#users[@]})); do one_job "${users[worker]}" "job$i"; done
        ) &
        workers+=($!)
    done
    for worker in "${workers[@]}"; do wait "$worker"; done
    cut -d ' ' -f 1,2 results | sort | uniq -c

    expect_equal "$(wc -l <results)" "$count"
    # shellcheck disable=SC2013 # the names are words
    for name in $(awk '/^(none|warning|suspension|stall) stopped/ { print $3 }' results); do
        fail "$(grep " $name$" results): $(cat "$name.err")"
    done
    expect_no_text <(cat "$cluster"/log/slurmd-*.log) 'action=(drain|requeue|cancel)|verdict=hardware'
    expect_equal "$(squeue -h -o %A,%T) $(scontrol show step "$bystander" | grep -c '^StepId=[0-9]*\.[0-9]')" "$bystander,RUNNING 1"
    scancel "$bystander"
    expect_nothing_left
    wait_until 60 no_step_daemon_runs
    expect_equal "$(own_ranks)$(ls "$scratch/tpv/state" 2>/dev/null)" ""
}

[[ -n ${TPV_FULL:-} ]] || skip "the soak runs only with --full"
become_root "$@"
stage_plugin
NODES=4 CPUS=8 GPUS=4 EXTRA_CONF=MessageTimeout=10 start_cluster
run_tests
