#include "leader/report/build.h"

#include "common/base/map.h"
#include "common/config/options.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LEADING_FINDINGS 8
#define MOST_FINDINGS 24
#define LONGEST_LIST 256

static long long slurm_job(void)
{
    const char *text = getenv("SLURM_JOB_ID");
    char *end;
    const long long id = text ? strtoll(text, &end, 10) : 0;

    return id > 0 && !*end ? id : 0;
}

/* The expectations, thresholds and waivers in force. */
static void list_site_options(struct tpv_report *report, const struct tpv_settings *settings)
{
    static const char *const names[] = { "expect-gpus",  "expect-nvlinks", "expect-ports",
                                         "expect-busbw", "threshold",      "waive",
                                         "sysroot" };
    const struct tpv_values values = { *settings };

    for (size_t i = 0; i < TPV_COUNT(names); i++) {
        const struct tpv_option *option =
            tpv_option((size_t)tpv_word_find(tpv_option_name, names[i]));
        char text[TPV_MAX_VALUE + 1] = "";

        option->type->show(option, (const char *)&values + option->offset, text, sizeof text);
        if (*text)
            TPV_PUSH(&report->pool, report->site, { names[i], tpv_pool_text(&report->pool, text) });
    }
}

struct tpv_report *tpv_report_new(const struct tpv_settings *settings, const char *bootstrap,
                                  int world)
{
    struct tpv_report *report = malloc(sizeof *report);
    const time_t now = time(NULL);
    struct tm utc;
    char stamp[32];

    if (!report)
        return NULL;
    *report = (struct tpv_report){
        .version = PACKAGE_VERSION,
        .level = settings->level,
        .backend = settings->backend,
        .when = settings->when,
        .job = slurm_job(),
        .seed = (long long)settings->seed,
        .world = world,
        .drill = settings->ndrills > 0,
        .nccl = { .version = "", .path = "" },
        .waivers = strcmp(bootstrap, "local") == 0 ? settings->waivers : settings->job_waivers,
        .verbose = settings->verbose,
    };
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    report->time = tpv_pool_text(&report->pool, stamp);
    report->bootstrap = tpv_pool_text(&report->pool, bootstrap);
    list_site_options(report, settings);
    return report;
}

static void list_nccl_settings(struct tpv_report *report, struct tpv_nccl_settings settings)
{
    struct tpv_pool *pool = &report->pool;

    TPV_FOR (set, settings)
        TPV_PUSH(pool, report->nccl.settings,
                 { tpv_pool_text(pool, set->name), tpv_pool_text(pool, set->value) });
}

void tpv_report_describe_job(struct tpv_report *report, const struct tpv_job *job)
{
    struct tpv_pool *pool = &report->pool;

    report->world = job->size;
    for (const struct tpv_member *member = job->members; member < job->members + job->size;
         member++) {
        const struct tpv_facts *facts = &member->facts;
        const char *node = member->node < 0 ? "unknown" : job->node_names[member->node];

        TPV_PUSH(pool, report->ranks,
                 { tpv_pool_text(pool, node), facts->gpu, facts->gpu_index,
                   .serial = tpv_pool_text(pool, facts->details.serial),
                   .vbios = tpv_pool_text(pool, facts->details.vbios),
                   .driver = tpv_pool_text(pool, facts->driver_release),
                   .leaf = tpv_pool_text(pool, facts->leaf) });
        report->shared |= member->sharers > 1;
        if (*facts->nccl_version && !*report->nccl.version) {
            report->nccl.version = tpv_pool_text(pool, facts->nccl_version);
            report->nccl.path = tpv_pool_text(pool, facts->nccl_path);
            report->nccl.origin = facts->nccl_origin;
            list_nccl_settings(report, facts->nccl_settings);
            list_nccl_settings(report, facts->nccl_remarks);
        }
    }
}

struct tpv_digest *tpv_report_digests(const struct tpv_report *report, const struct tpv_job *job,
                                      struct tpv_pool *pool)
{
    struct tpv_digest *digests = tpv_pool_alloc(pool, (size_t)job->nodes + 1, sizeof *digests);
    struct tpv_map by_node = { 0 };

    if (!digests)
        return NULL;
    for (int node = 0; node < job->nodes; node++)
        tpv_map_at(&by_node, job->node_names[node])->data = &digests[node];
    TPV_FOR (finding, report->findings) {
        const bool leading = finding - report->findings.at < LEADING_FINDINGS;
        struct tpv_finding brief = *finding;

        brief.ranks.count = TPV_MIN(brief.ranks.count, LONGEST_LIST);
        brief.nodes.count = TPV_MIN(brief.nodes.count, LONGEST_LIST);
        brief.gpus.count = TPV_MIN(brief.gpus.count, LONGEST_LIST);
        for (int node = 0; leading && node < job->nodes; node++)
            TPV_PUSH(pool, digests[node].findings, brief);
        for (int i = 0; !leading && i < finding->nodes.count; i++) {
            struct tpv_digest *own = tpv_map_at(&by_node, finding->nodes.at[i])->data;

            if (own && own->findings.count < MOST_FINDINGS)
                TPV_PUSH(pool, own->findings, brief);
        }
    }
    TPV_FOR (counter, report->counters) {
        struct tpv_digest *own = tpv_map_at(&by_node, counter->node)->data;

        if (own)
            TPV_PUSH(pool, own->counters, *counter);
    }
    tpv_map_free(&by_node);
    return digests;
}
