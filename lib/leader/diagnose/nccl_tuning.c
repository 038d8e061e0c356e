/* NCCL's settings, the network it chose, and the errors that a low limit gives. */
#include "leader/diagnose/launch.h"

#include "common/base/text.h"
#include "leader/report/fold.h"

#include <string.h>
#include <strings.h>

enum reach { ANY_JOB, IN_NODE, INFINIBAND };

/* They slow a job down, but may be deliberate: some are our own workarounds. */
static const struct {
    const char *name;
    const char *values; /* each followed by a space; NULL for any */
    enum reach reach;
    const char *harm;
} harmful[] = {
    { "NCCL_P2P_DISABLE", "1 ", IN_NODE, "keeps NCCL off NVLink and PCIe peer access" },
    { "NCCL_P2P_LEVEL", "0 LOC ", IN_NODE, "keeps NCCL off NVLink and PCIe peer access" },
    { "NCCL_SHM_DISABLE", "1 ", IN_NODE, "leaves GPUs without peer access only the network" },
    { "NCCL_IB_DISABLE", "1 ", INFINIBAND, "makes NCCL use sockets in place of InfiniBand" },
    { "NCCL_NET", "Socket ", INFINIBAND, "makes NCCL use sockets in place of InfiniBand" },
    { "NCCL_NET_GDR_LEVEL", "0 LOC ", INFINIBAND, "turns GPUDirect RDMA off" },
    { "NCCL_MAX_NCHANNELS", "1 2 ", ANY_JOB, "leaves most of the bandwidth unused" },
    { "NCCL_MAX_CTAS", "1 2 ", ANY_JOB, "leaves most of the bandwidth unused" },
    { "NCCL_PROTO", "LL ", ANY_JOB, "halves the bandwidth of large messages" },
    { "NCCL_PROTO", "LL128 ", ANY_JOB, "can corrupt data on hardware that does not support it" },
    { "NCCL_COMM_ID", NULL, ANY_JOB, "makes every communicator meet at one address" },
};

/* Ranks that differ in one of these disagree on the protocol, and hang or corrupt data. */
static const char *const uniform[] = { "NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_NET",
                                       "NCCL_NTHREADS" };

/* The environment beats nccl.conf. */
static const char *setting_of(const json_t *facts, const char *name)
{
    const json_t *environment = json_object_get(facts, "nccl_environment");

    return tpv_json_get_text(
        json_object_get(environment, name) ? environment : json_object_get(facts, "nccl_conf"),
        name);
}

static bool is_among(const char *value, const char *values)
{
    const size_t length = strlen(value);

    for (; values && *values; values = strchr(values, ' ') + 1)
        if (strncasecmp(values, value, length) == 0 && values[length] == ' ')
            return true;
    return !values && length;
}

static bool spans_hosts(const struct tpv_job *job)
{
    const char *first = tpv_json_get_text(job->members[0].facts, "host");

    for (int rank = 1; rank < job->size; rank++)
        if (strcmp(first, tpv_json_get_text(job->members[rank].facts, "host")) != 0)
            return true;
    return false;
}

static void judge_harm(const struct tpv_job *job, int rank, bool hosts, json_t *chorus)
{
    const json_t *facts = job->members[rank].facts;
    const bool applies[] = {
        [ANY_JOB] = job->size > 1,
        [IN_NODE] = job->size > job->nodes && job->members[rank].sharers <= 1,
        [INFINIBAND] = hosts && tpv_json_get_int(facts, "infiniband_ports"),
    };

    for (size_t i = 0; i < TPV_COUNT(harmful); i++) {
        const char *name = harmful[i].name, *value = setting_of(facts, name);
        const bool in_file = !json_object_get(json_object_get(facts, "nccl_environment"), name);

        if (applies[harmful[i].reach] && is_among(value, harmful[i].values))
            tpv_launch_say(chorus, "launch", rank, TPV_WARN, TPV_SCOPE_NODE,
                           "Remove it, unless it works round a known fault.", "%s=%s%s %s", name,
                           value, in_file ? " in nccl.conf" : "", harmful[i].harm);
    }
}

static void setting_fact(const json_t *facts, const char *key, char *out, size_t size)
{
    const char *value = setting_of(facts, key);

    tpv_text_copy(out, size, value[0] ? value : "unset");
}

/* NCCL takes ranks with one host id for neighbours, and looks for them in shared memory. */
static bool judge_host_ids(const struct tpv_job *job, json_t *chorus)
{
    json_t *hosts = json_object();
    bool distinct = true;

    for (int rank = 0; rank < job->size; rank++) {
        const json_t *facts = job->members[rank].facts;
        const char *id = setting_of(facts, "NCCL_HOSTID");
        json_t *host = json_object_get(facts, "host"), *earlier = json_object_get(hosts, id);

        if (id[0] && !earlier)
            json_object_set(hosts, id, host);
        if (!earlier || json_equal(earlier, host))
            continue;
        tpv_launch_say(chorus, "launch", rank, TPV_SETUP, TPV_SCOPE_JOB, "Unset it.",
                       "NCCL_HOSTID=%s makes NCCL take several nodes for one", id);
        distinct = false;
    }
    json_decref(hosts);
    return distinct;
}

bool tpv_review_tuning(const struct tpv_job *job, struct tpv_report *report)
{
    const bool hosts = spans_hosts(job);
    json_t *chorus = json_object();
    bool workable = judge_host_ids(job, chorus);

    for (int rank = 0; rank < job->size; rank++)
        judge_harm(job, rank, hosts, chorus);
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
    for (size_t i = 0; i < TPV_COUNT(uniform); i++) {
        const struct tpv_uniform rule = {
            uniform[i], "Set it alike everywhere: check each node's nccl.conf and login scripts.",
            uniform[i], setting_fact, NULL
        };

        workable &= tpv_launch_is_uniform(job, &rule, report);
    }
    return workable;
}

static bool fell_back(const struct tpv_member *member, const struct tpv_outcome *outcome)
{
    const json_t *extra =
        json_object_get(json_object_get(outcome->records, "collectives"), "extra");

    return strcmp(tpv_json_get_text(extra, "network"), "Socket") == 0 &&
           tpv_json_get_int(member->facts, "infiniband_ports") > 0 &&
           !is_among(setting_of(member->facts, "NCCL_IB_DISABLE"), "1 ") &&
           !setting_of(member->facts, "NCCL_NET")[0];
}

void tpv_review_network(const struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report)
{
    json_t *chorus = json_object();
    const bool hosts = spans_hosts(job);

    for (int i = 0; hosts && i < first->size; i++)
        if (fell_back(&job->members[first->ranks[i]], &first->outcomes[i]))
            tpv_launch_say(chorus, "collectives", first->ranks[i], TPV_SETUP, TPV_SCOPE_NODE,
                           "Check NCCL_IB_HCA, and that the job can load libibverbs and open "
                           "/dev/infiniband. To choose sockets, set NCCL_IB_DISABLE=1.",
                           "NCCL fell back to sockets, although InfiniBand is up");
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
}

static const char *remedy_for(const struct tpv_job *job, const json_t *facts, const char *text)
{
    const bool pinning = strstr(text, "ibv_reg_mr") || strstr(text, "ibv_create_");

    if (strstr(text, "Too many open files"))
        return "Raise ulimit -n, and LimitNOFILE for slurmd.";
    if (pinning && json_object_get(facts, "locked_bytes"))
        return "Locked memory is limited: set ulimit -l unlimited, LimitMEMLOCK=infinity for "
               "slurmd, and PropagateResourceLimitsExcept=MEMLOCK.";
    if (strstr(text, "/dev/shm"))
        return "Enlarge /dev/shm; if segments vanish, set RemoveIPC=no in logind.conf.";
    if (strstr(text, "invalid device ordinal") && tpv_binding_hides_peers(job))
        return "Per-task binding hides each rank's peer GPUs. " TPV_UNBIND_REMEDY;
    if (strcasestr(text, "no socket interface"))
        return "Name an interface that is up in NCCL_SOCKET_IFNAME.";
    if (strstr(text, "Duplicate GPU"))
        return "Give each rank a GPU of its own, and unset NCCL_HOSTID.";
    if (strstr(text, "driver version is insufficient"))
        return "Use an NCCL built for this driver's CUDA, or a newer driver.";
    return NULL;
}

void tpv_recognise_error(const struct tpv_job *job, int rank, struct tpv_error *error)
{
    const char *remedy = remedy_for(job, job->members[rank].facts, error->message);

    if (error->verdict != TPV_FAIL || !remedy)
        return;
    error->verdict = TPV_SETUP;
    tpv_text_copy(error->remedy, sizeof error->remedy, remedy);
}
