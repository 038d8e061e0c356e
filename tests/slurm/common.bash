# shellcheck shell=bash
# A private cluster for a file's tests, with the plugin of the build under test.
#
#   SLURM_ROOT   a bundle from slurm/portable-slurm.sh, in place of the installed Slurm
#   CGROUPS      1 or 2: confines tasks, devices and memory with that version
#   STEPMGR=1    turns on contain_spank and enable_stepmgr, which need Slurm 24.05

# shellcheck source=tests/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

nobody=$(id -u nobody) # Slurm 26.05 keeps the name for itself

become_root() {
    ((EUID == 0)) && return
    sudo -n true 2>/dev/null || skip "Slurm's daemons need root, and sudo wants a password"
    exec sudo --preserve-env=TPV_BUILD,TPV_FULL,TPV_ONLY,TPV_VERBOSE,TPV_SECOND_LANE,SLURM_ROOT,CGROUPS,STEPMGR,PYXIS \
        env PATH="$PATH" bash "$0" "$@"
}

stop_cluster() {
    [[ ! -e $cluster/.cluster ]] || "$TPV_SOURCE/slurm/cluster.sh" down "$cluster"

    # The site's scripts leave their markers in the default folder, where the next cluster would look.
    [[ -n ${TPV_SECOND_LANE:-} ]] ||
        find /run/tp-validate -name '*-n[0-9]*-[0-9]*' -newer "$scratch/tpv/plugstack" -delete 2>/dev/null
    [[ -n ${TPV_KEEP:-} ]] || rm -rf "$scratch"
}

# The command sources $scratch/hook first, through which a test watches or sabotages it.
stage_plugin() {
    [[ -n ${SLURM_ROOT:-} ]] || PATH=$PATH:/usr/sbin command -v slurmctld >/dev/null ||
        skip "slurmctld is not installed"
    scratch=$(mktemp -d /tmp/tpv-slurm.XXXXXX)
    cluster=$scratch/cluster
    trap stop_cluster EXIT
    chmod 755 "$scratch"
    "$TPV_SOURCE/slurm/stage.sh" "$TPV_BUILD" "$scratch/tpv" || exit
    TPV_COMMAND=$scratch/tpv/tp-validate
    sed -i "1a [ ! -e $scratch/hook ] || . $scratch/hook" "$TPV_COMMAND"
    : >"$scratch/site.conf"
}

# Takes cluster.sh's settings from the environment.
start_cluster() {
    local conf=${EXTRA_CONF:-}
    if [[ -n ${STEPMGR:-} ]]; then
        [[ $conf == *PrologFlags=* ]] || conf+=$'\nPrologFlags=Alloc'
        conf="${conf/PrologFlags=/PrologFlags=Contain,}
SlurmdParameters=config_overrides,contain_spank
SlurmctldParameters=enable_stepmgr"
    fi
    EXTRA_CONF=$conf PLUGSTACK=$(<"$scratch/tpv/plugstack") "$TPV_SOURCE/slurm/cluster.sh" up "$cluster" >/dev/null || exit
    unset "${!SLURM_JOB@}"
    # shellcheck source=/dev/null
    source "$cluster/env.sh"
    plugin_arguments
}

# own_cluster LINE...: for one test, with those lines in slurm.conf.
own_cluster() {
    trap '"$TPV_SOURCE/slurm/cluster.sh" down "$cluster"' EXIT
    rm -rf "$scratch/tpv/state"
    EXTRA_CONF=$(printf '%s\n' "$@") start_cluster
}

# A requeued job waits until its old credential has expired.
short_credentials() { echo "AuthInfo=socket=$cluster/munge/socket,cred_expire=5"; }

slurm_is_at_least() {
    local release
    release=$(PATH=${SLURM_ROOT:+$SLURM_ROOT/sbin:}$PATH:/usr/sbin slurmd -V | grep -Po '[0-9]+\.[0-9]+' | head -n 1)
    ((${release/./} >= ${1/./}))
}

# How the validating step's tasks should meet.
usual_bootstrap() { [[ $(srun --mpi=list 2>&1) == *pmix* ]] && echo pmix || echo srun; }
need_pmix() { [[ $(usual_bootstrap) == pmix ]] || skip "this Slurm has no PMIx"; }

slurm_prefix() { dirname "$(dirname "$(command -v srun)")"; }

# Leaves the stand-in for pyxis as ./container.so.
build_container_plugin() {
    cc -D_GNU_SOURCE -shared -fPIC -I"$(slurm_prefix)/include" -o container.so "$TPV_SOURCE/tests/standins/spank_container.c"
}

# stall SECONDS: slurmctld answers nobody for that long, from now on.
stall() {
    local controller
    controller=$(<"$cluster/run/slurmctld.pid")
    kill -STOP "$controller"
    (sleep "$1" && kill -CONT "$controller") >/dev/null 2>&1 &
}

plugin_arguments() {
    echo "$(<"$scratch/tpv/plugstack") config=$scratch/site.conf $*" >"$cluster/plugstack.conf"
}

site_says() { printf '%s\n' "$@" >"$scratch/site.conf"; }
site_adds() { printf '%s\n' "$@" >>"$scratch/site.conf"; }
hook() { printf '%s\n' "$@" >"$scratch/hook"; }

# driver_says LINE...: a scenario of tests/standins/nvml, on a node that booted long ago.
driver_says() {
    local nvml=$TPV_BUILD/tests/standins/nvml/.libs/libnvidia-ml.so.1
    [[ -e $nvml ]] || skip "the stand-in NVML is not built"
    mkdir -p root/proc
    echo 86400 >root/proc/uptime
    printf '%s\n' "$@" >scenario
    hook "export TPV_NVML_SCENARIO=$PWD/scenario"
    site_says checks=gpu-state "nvml-library=$nvml" "sysroot=$PWD/root" timeout=3
}

queue_is_empty() { [[ -z $(squeue -h) ]]; }
all_idle() { [[ $(sinfo -h -p all -o %t) == idle ]]; }

# begin [PLUGIN ARGUMENT...]: each test starts with idle nodes, empty logs and a folder for its user.
# shellcheck disable=SC2120 # most tests give none
begin() {
    local log
    queue_is_empty || scancel --user="$nobody"
    wait_until 30 queue_is_empty
    [[ -z $(drained) ]] || scontrol update "nodename=$(drained)" state=resume
    wait_until 30 all_idle
    for log in "$cluster"/log/slurmd-*.log; do : >"$log"; done
    rm -f "$scratch/hook"
    site_says backend=host "checks=${CHECKS:-tp-allreduce}"
    plugin_arguments "$@"
    chmod 777 .
}

as_nobody=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups env HOME=/tmp)

# user COMMAND...: captures a command of an unprivileged user.
user() { capture "${as_nobody[@]}" "$@"; }

# submit OPTION... : leaves the batch job's id in $job. Its output goes to ./job.out and ./job.err.
submit() {
    job=$("${as_nobody[@]}" sbatch --parsable --open-mode=append -o job.out -e job.err "$@")
}

# finish OPTION...: submits a batch job, and waits for its end.
finish() {
    rm -f job.out job.err
    submit "$@"
    wait_until 60 job_has_ended
    note_provoked job.err
}

job_field() { scontrol -o show job "$job" | grep -Po "(^| )$1=\K\S*" | head -n 1; }
comment_of() { squeue -h -t all -j "$1" -O "${2:-admin_comment}:"; }
last_job() { squeue -h -t all -o %A | sort -n | tail -n 1; }
job_is() { [[ $(job_field JobState) == "$1" ]]; }
job_has_ended() { [[ $(job_field JobState) =~ COMPLETED|FAILED|CANCELLED ]]; }

drained() { sinfo -h -p all -N -t drain -o %N | sort -u | paste -s -d ,; }
reason_of() { sinfo -h -a -n "$1" -o %E; }

has_reason() { [[ $(reason_of "$1") == tp-validate:* ]]; }

# check_node NODE OPTION...: as an administrator would, by hand.
check_node() {
    SLURMD_NODENAME=$1 capture "$TPV_COMMAND" --prolog --config="$scratch/site.conf" --ranks=1 "${@:2}"
}

expect_equal() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }

# Newer releases of Slurm quote the output of a prolog that fails.
count_summaries() { grep -v 'spank[-/]prolog' "$1" | grep -c 'tp-validate: job=[0-9]* verdict=' || true; }

# expect_summary FILE REGEX: it holds one summary, and that matches.
expect_summary() {
    [[ $(count_summaries "$1") == 1 ]] || fail "$1 does not hold one summary: $(tail "$1")"
    expect_text "$1" "tp-validate: job=[0-9]+ $2"
}

node_log() { echo "$cluster/log/slurmd-$1.log"; }

# expect_logged REGEX NODE...
expect_logged() {
    local node
    for node in "${@:2}"; do expect_summary "$(node_log "$node")" "$1"; done
}

expect_not_logged() { expect_no_text "$(node_log "$1")" 'tp-validate:'; }

no_validator_runs() { ! pgrep -f "$scratch/tpv/" >/dev/null; }

no_step_daemon_runs() {
    local pid
    for pid in $(pgrep -x slurmstepd); do
        [[ -z $(find "/proc/$pid/fd" -lname "$cluster/*" 2>/dev/null) ]] || return 1
    done
}

# Each rank's process, once that many have started.
ranks_run() { (($(own_ranks | wc -l) >= $1)); }
own_ranks() {
    local pid
    for pid in $(pgrep '^tpv-rank'); do
        [[ $(readlink "/proc/$pid/exe") != "$scratch"/* ]] || echo "$pid"
    done
}

expect_nothing_left() {
    wait_until 20 queue_is_empty
    wait_until 20 no_validator_runs
    expect_equal "$(drained)" ""
}
