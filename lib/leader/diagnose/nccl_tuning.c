/* NCCL's settings. */
#include "leader/diagnose/launch.h"

#include "common/base/text.h"
#include "leader/diagnose/odd.h"

#include <string.h>
#include <strings.h>

enum reach { ANY_JOB, IN_NODE, RDMA };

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
    { "NCCL_IB_DISABLE", "1 ", RDMA, "makes NCCL use sockets in place of RDMA" },
    { "NCCL_NET", "Socket ", RDMA, "makes NCCL use sockets in place of RDMA" },
    { "NCCL_NET_GDR_LEVEL", "0 LOC ", RDMA, "turns GPUDirect RDMA off" },
    { "NCCL_MAX_NCHANNELS", "1 2 ", ANY_JOB, "leaves most of the bandwidth unused" },
    { "NCCL_MAX_CTAS", "1 2 ", ANY_JOB, "leaves most of the bandwidth unused" },
    { "NCCL_PROTO", "LL ", ANY_JOB, "halves the bandwidth of large messages" },
    { "NCCL_PROTO", "LL128 ", ANY_JOB, "can corrupt data on hardware that does not support it" },
    { "NCCL_COMM_ID", NULL, ANY_JOB, "makes every communicator meet at one address" },
};

/* Ranks that differ in one of these disagree on the protocol, and hang or corrupt data. */
static const char *const uniform[] = { "NCCL_ALGO", "NCCL_PROTO", "NCCL_BUFFSIZE", "NCCL_NET",
                                       "NCCL_NTHREADS" };

bool tpv_must_be_uniform(const char *setting)
{
    for (size_t i = 0; i < TPV_COUNT(uniform); i++)
        if (strcmp(uniform[i], setting) == 0)
            return true;
    return false;
}

static bool is_among(const char *value, const char *values)
{
    const size_t length = strlen(value);

    for (; values && *values; values = strchr(values, ' ') + 1)
        if (strncasecmp(values, value, length) == 0 && values[length] == ' ')
            return true;
    return !values && length;
}

static bool has_active_port(const struct tpv_facts *facts)
{
    TPV_FOR (port, facts->ports)
        if (port->active)
            return true;
    return false;
}

static void review_harm(const struct tpv_job *job, int rank, bool hosts, struct tpv_merger *merger)
{
    const struct tpv_facts *facts = &job->members[rank].facts;
    const bool applies[] = {
        [ANY_JOB] = job->size > 1,
        [IN_NODE] = job->size > job->nodes && job->members[rank].sharers <= 1,
        [RDMA] = hosts && has_active_port(facts),
    };

    for (size_t i = 0; i < TPV_COUNT(harmful); i++) {
        const struct tpv_nccl_setting *set =
            tpv_nccl_setting(facts->nccl_settings, harmful[i].name);

        if (set && applies[harmful[i].reach] && is_among(set->value, harmful[i].values))
            tpv_merger_add(merger, rank,
                           TPV_FINDING(TPV_ID_NCCL_SLOW_SETTING, .scope = TPV_SCOPE_NODE),
                           "%s=%s%s %s", set->name, set->value, set->in_file ? " in nccl.conf" : "",
                           harmful[i].harm);
    }
}

/* NCCL takes ranks with one host id for neighbours, and looks for them in shared memory. */
static bool review_host_ids(const struct tpv_job *job, struct tpv_merger *merger)
{
    struct tpv_map hosts = { 0 };
    bool distinct = true;

    for (int rank = 0; rank < job->size; rank++) {
        struct tpv_facts *facts = &job->members[rank].facts;
        const char *id = tpv_nccl_value(facts->nccl_settings, "NCCL_HOSTID");
        struct tpv_entry *first = tpv_map_at(&hosts, id);

        if (!first->data)
            first->data = facts->host;
        if (!id[0] || strcmp(first->data, facts->host) == 0)
            continue;
        tpv_merger_add(
            merger, rank,
            TPV_FINDING(TPV_ID_NCCL_SETTING, .scope = TPV_SCOPE_JOB, .remedy = "Unset it."),
            "NCCL_HOSTID=%s makes NCCL take several nodes for one", id);
        distinct = false;
    }
    tpv_map_free(&hosts);
    return distinct || tpv_is_waived(&job->settings.waivers, TPV_ID_NCCL_SETTING);
}

bool tpv_review_tuning(const struct tpv_job *job, struct tpv_report *report)
{
    const bool hosts = tpv_job_spans_hosts(job);
    struct tpv_merger merger = { report };
    bool workable = review_host_ids(job, &merger);

    for (int rank = 0; rank < job->size; rank++)
        review_harm(job, rank, hosts, &merger);
    tpv_merger_finish(&merger);
    for (size_t i = 0; i < TPV_COUNT(uniform); i++) {
        const struct tpv_property property = {
            uniform[i], TPV_ID_RANKS_DIFFER,
            "Set it alike everywhere: check each node's nccl.conf and login scripts.",
            .between = "ranks"
        };
        struct tpv_odd_search values = { &property };

        for (int rank = 0; rank < job->size; rank++) {
            const char *value = tpv_nccl_value(job->members[rank].facts.nccl_settings, uniform[i]);

            tpv_odd_add(&values, (struct tpv_sample){ rank }, "%s", *value ? value : "unset");
        }
        workable &= tpv_odd_finish(&values, report) ||
                    tpv_is_waived(&job->settings.waivers, TPV_ID_RANKS_DIFFER);
    }
    return workable;
}
