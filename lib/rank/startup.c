#include "rank/startup.h"

#include "common/base/background.h"
#include "common/base/text.h"
#include "rank/comm/nccl_setup.h"
#include "rank/cpus.h"
#include "rank/device/device.h"
#include "rank/health/survey.h"
#include "rank/launch_facts.h"
#include "rank/software/libraries.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct search {
    const struct tpv_start *start;
    struct tpv_startup *found;
    struct tpv_gpu_list listed;
    int place, visible; /* this rank's GPU among the job's on this node, and how many those are */
    int driver;
    bool too_old;
    const struct tpv_libraries *libraries; /* NULL in a run without NCCL */
    struct tpv_nccl_identity nccl;
};

/* Entry `ordinal` of a variable that lists `count` numbers, or -1. */
static int listed_number(const char *variable, int ordinal, int count)
{
    const char *list = getenv(variable);
    int seen = 0, wanted = -1;

    for (char *end; list && isdigit((unsigned char)*list); list = end + (*end == ',')) {
        const long number = strtol(list, &end, 10);

        if (seen++ == ordinal && number < TPV_MAX_NODE_GPUS)
            wanted = (int)number;
    }
    return list && !*list && seen == count ? wanted : -1;
}

/* The number that people know the GPU by: the node's, not the job's, where that can be told. */
static int familiar_index(const struct search *s)
{
    static const char *const variables[] = { "SLURM_STEP_GPUS", "SLURM_JOB_GPUS",
                                             "CUDA_VISIBLE_DEVICES" };
    int index = -1;

    for (size_t i = 0; index < 0 && i < TPV_COUNT(variables); i++)
        index = listed_number(variables[i], s->place, s->visible);
    return index < 0 ? s->place : index;
}

static int pick_from_list(struct search *s, struct tpv_error *err)
{
    if (tpv_survey_job_gpus(&s->start->settings, &s->listed, err) < 0)
        return -1;
    if (s->listed.count == 0)
        return tpv_fail(err, TPV_ID_GPU_SELECTION, "the job has no GPU on this node");
    s->visible = s->listed.count;
    s->place = s->start->local_rank % s->listed.count;
    s->found->facts.gpu = s->listed.gpus[s->place];
    return 0;
}

static int pick_from_cuda(struct search *s, struct tpv_error *err)
{
    struct tpv_device_list cuda;

    if (tpv_cuda_list(s->start->local_rank, &cuda, err) < 0)
        return -1;
    s->visible = cuda.count;
    s->driver = cuda.driver_version;
    s->too_old = cuda.too_old;
    s->place = s->found->ordinal = s->start->local_rank % cuda.count;
    s->found->facts.gpu = cuda.gpu;
    return 0;
}

/* A prolog sees all of the node's GPUs, and Slurm's numbers are not CUDA's. */
static int confine_to_job(struct search *s, struct tpv_error *err)
{
    char uuids[TPV_MAX_NODE_GPUS * sizeof s->found->facts.gpu.uuid] = "";

    if (pick_from_list(s, err) < 0)
        return -1;
    if (s->listed.doubt[0])
        return tpv_fail_with(err, TPV_ID_GPU_UNIDENTIFIED,
                             "Validate inside the job with srun --tp-validate.", "%s",
                             s->listed.doubt);
    for (int i = 0; i < s->listed.count; i++)
        if (s->listed.gpus[i].uuid[0])
            tpv_text_append(uuids, sizeof uuids, "%s%s", uuids[0] ? "," : "",
                            s->listed.gpus[i].uuid);
    setenv("CUDA_VISIBLE_DEVICES", uuids, 1);
    return 0;
}

static int find_in_cuda(struct search *s, struct tpv_error *err)
{
    struct tpv_device_list cuda = { .count = 1 };

    for (int ordinal = 0; ordinal < cuda.count; ordinal++) {
        if (tpv_cuda_list(ordinal, &cuda, err) < 0)
            return -1;
        if (strcmp(cuda.gpu.uuid, s->found->facts.gpu.uuid) == 0) {
            s->found->ordinal = ordinal;
            s->driver = cuda.driver_version;
            s->too_old = cuda.too_old;
            return 0;
        }
    }
    return tpv_fail_with(err, TPV_ID_GPU_UNIDENTIFIED,
                         "Check that nvidia-smi lists it, and read the kernel log.",
                         "CUDA does not see this GPU");
}

/* Given several MIG instances, CUDA shows a process only the first. So the driver starts while the
 * variable names this rank's alone. Returns how many it lists, or 0 where it lists no instance. */
static int start_on_own_instance(int local_rank)
{
    struct tpv_device_list cuda;
    char listed[TPV_MAX_NODE_GPUS * sizeof cuda.gpu.uuid], split[sizeof listed], *rest;
    const char *names[TPV_MAX_NODE_GPUS];
    struct tpv_error repeated_later;
    int count = 0;

    tpv_text_copy(listed, sizeof listed, getenv("CUDA_VISIBLE_DEVICES"));
    memcpy(split, listed, sizeof split);
    for (char *name = strtok_r(split, ",", &rest); name && count < TPV_MAX_NODE_GPUS;
         name = strtok_r(NULL, ",", &rest))
        names[count++] = name;
    if (count < 2 || !strstr(listed, "MIG-"))
        return 0;
    setenv("CUDA_VISIBLE_DEVICES", names[local_rank % count], 1);
    tpv_cuda_list(0, &cuda, &repeated_later);
    setenv("CUDA_VISIBLE_DEVICES", listed, 1);
    return count;
}

static int load_nccl(void *arg, struct tpv_error *err)
{
    struct search *s = arg;

    s->libraries = tpv_job_libraries(&s->start->settings);
    if (tpv_nccl_load(s->libraries->nccl, &s->nccl, err) == 0)
        return 0;

    /* Only a file that somebody has named can be their mistake. */
    const struct tpv_error why = *err;
    if (s->libraries->origin.source == TPV_SOURCE_CONTAINER)
        return tpv_fail(err, TPV_ID_NCCL_MISSING, "in the container, %s", why.message);
    if (why.id == TPV_ID_NCCL_LIBRARY && s->libraries->origin.source != TPV_SOURCE_OPTION)
        return tpv_fail(err, TPV_ID_NCCL_MISSING, "%s", why.message);
    return -1;
}

static int load_nvml(void *arg, struct tpv_error *err)
{
    (void)err;
    tpv_survey_prepare(&((const struct search *)arg)->start->settings);
    return 0;
}

static int find_gpu_to_load(struct search *s, struct tpv_error *err)
{
    const struct tpv_settings *settings = &s->start->settings;
    struct tpv_background nccl = { 0 }, nvml = { 0 };
    struct tpv_error other;

    if (settings->prolog && confine_to_job(s, err) < 0)
        return -1;

    const int instances = start_on_own_instance(s->start->local_rank);
    if (settings->checks & tpv_catalog_of_kind(TPV_COLLECTIVE))
        tpv_background_start(&nccl, load_nccl, s);
    if (!s->start->retest)
        tpv_background_start(&nvml, load_nvml, s);

    const int rc = settings->prolog ? find_in_cuda(s, err) : pick_from_cuda(s, err);
    tpv_background_join(&nvml, &other);
    if (tpv_background_join(&nccl, &s->found->no_nccl) < 0)
        s->found->facts.no_nccl = &s->found->no_nccl;

    if (instances) {
        s->visible = instances;
        s->place = s->start->local_rank % instances;
    }

    /* The passive checks may well know why CUDA did not start. */
    if (rc < 0 && !settings->prolog)
        pick_from_list(s, &other);
    if (rc < 0 && !s->start->retest)
        tpv_survey_explain_cuda(settings, err);
    if (rc < 0 || s->start->retest)
        return rc;
    if (s->too_old)
        tpv_error_set_with(err, TPV_ID_UNSUPPORTED,
                           "Choose passive checks, such as --checks=gpu-state,xids.",
                           "the GPU is older than compute capability 7.0 (Volta)");
    else if (tpv_survey_may_load(settings, &s->found->facts.gpu, err) == 0)
        return 0;
    tpv_text_append(err->message, sizeof err->message, ", so it got passive checks only");
    return -1;
}

static void find_gpu(struct search *s)
{
    struct tpv_error err;

    if (s->start->settings.checks & ~tpv_catalog_of_kind(TPV_PASSIVE)) {
        if (find_gpu_to_load(s, &s->found->restricted) < 0)
            s->found->facts.restricted = &s->found->restricted;
    } else if (s->start->gpu.pci[0]) {
        s->found->facts.gpu = s->start->gpu;
    } else if (!s->start->retest) { /* NVML may be what hung the first time */
        pick_from_list(s, &err);    /* gpu-state explains a failure */
    }
}

void tpv_rank_start_up(const struct tpv_start *start, struct tpv_startup *out)
{
    struct search s = { .start = start, .found = out };
    struct tpv_facts *facts = &out->facts;

    *out = (struct tpv_startup){ .facts.version = PACKAGE_VERSION };
    if (start->settings.backend == TPV_BACKEND_CUDA)
        find_gpu(&s);
    facts->gpu_index = familiar_index(&s);
    facts->visible = s.visible;
    facts->cuda_version = s.driver;
    tpv_cpus_describe(facts);
    tpv_cpus_narrow(start->settings.sysroot, &facts->gpu, s.visible);

    /* The leader keeps what it is told, and knows the rest from the rank's first process. */
    if (start->retest) {
        facts->restricted = facts->no_nccl = NULL;
        tpv_facts_look_closer(&start->settings, &out->pool, facts);
        return;
    }
    tpv_text_copy(facts->nccl_version, sizeof facts->nccl_version, s.nccl.version);
    facts->nccl_path = tpv_pool_text(&out->pool, s.nccl.path);
    if (s.libraries) {
        facts->nccl_origin = s.libraries->origin;
        facts->hidden_nccl = tpv_pool_text(&out->pool, s.libraries->hidden);
        tpv_text_copy(facts->hidden_version, sizeof facts->hidden_version,
                      s.libraries->hidden_version);
    }
    tpv_facts_collect(&start->settings, &out->pool, facts);
}
