#include "rank/startup.h"

#include "common/base/background.h"
#include "common/base/text.h"
#include "leader/diagnose/diagnose.h"
#include "rank/comm/nccl_setup.h"
#include "rank/cpus.h"
#include "rank/device/device.h"
#include "rank/health/survey.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

struct search {
    const struct tpv_start *start;
    struct tpv_found_gpu *found;
    struct tpv_gpu_list listed;
    int place, visible; /* this rank's GPU among the job's on this node, and how many those are */
    int driver;
    bool too_old;
    struct tpv_nccl_identity nccl;
};

/* Equal for processes that reach each other over loopback. */
static json_t *host_identity(void)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    char identity[96] = "";
    struct stat network = { 0 };

    if (file && !fgets(identity, 37, file))
        identity[0] = '\0';
    if (file)
        fclose(file);
    stat("/proc/self/ns/net", &network);
    tpv_text_append(identity, sizeof identity, "/%llu", (unsigned long long)network.st_ino);
    return tpv_json_text(identity);
}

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
        return tpv_fail(err, TPV_SETUP, "Request GPUs, and check CUDA_VISIBLE_DEVICES.",
                        "the job has no GPU on this node");
    s->visible = s->listed.count;
    s->place = s->start->local_rank % s->listed.count;
    s->found->gpu = s->listed.gpus[s->place];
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
    s->found->gpu = cuda.gpu;
    return 0;
}

/* A prolog sees all of the node's GPUs, and Slurm's numbers are not CUDA's. */
static int confine_to_job(struct search *s, struct tpv_error *err)
{
    char uuids[TPV_MAX_NODE_GPUS * sizeof s->found->gpu.uuid] = "";

    if (pick_from_list(s, err) < 0)
        return -1;
    if (s->listed.doubt[0])
        return tpv_fail(err, TPV_UNTESTED, "Validate inside the job with srun --tp-validate.", "%s",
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
        if (strcmp(cuda.gpu.uuid, s->found->gpu.uuid) == 0) {
            s->found->ordinal = ordinal;
            s->driver = cuda.driver_version;
            s->too_old = cuda.too_old;
            return 0;
        }
    }
    return tpv_fail(err, TPV_UNTESTED, "Check that nvidia-smi lists it, and read the kernel log.",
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

    return tpv_nccl_load(s->start->settings.nccl_library, &s->nccl, err);
}

static int load_nvml(void *arg, struct tpv_error *err)
{
    (void)err;
    tpv_survey_prepare(&((const struct search *)arg)->start->settings);
    return 0;
}

static int find_gpu_to_load(struct search *s, json_t *facts, struct tpv_error *err)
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
    if (tpv_background_join(&nccl, &other) < 0) {
        other.id = TPV_ID_NCCL_LIBRARY;
        json_object_set_new(facts, "no_nccl", tpv_error_to_json(&other));
    }

    if (instances) {
        s->visible = instances;
        s->place = s->start->local_rank % instances;
    }

    /* The passive checks may well know why CUDA did not start. */
    if (rc < 0 && !settings->prolog)
        pick_from_list(s, &other);
    if (rc < 0 || s->start->retest)
        return rc;
    if (s->too_old)
        tpv_error_set(err, TPV_UNTESTED, "Choose passive checks, such as --checks=gpu-state,xids.",
                      "the GPU is older than compute capability 7.0 (Volta)");
    else if (tpv_survey_may_load(settings, &s->found->gpu, err) == 0)
        return 0;
    tpv_text_append(err->message, sizeof err->message, ", so it got passive checks only");
    return -1;
}

static void find_gpu(struct search *s, json_t *facts)
{
    struct tpv_error err;

    if (s->start->settings.checks & ~tpv_catalog_of_kind(TPV_PASSIVE)) {
        if (find_gpu_to_load(s, facts, &err) < 0)
            json_object_set_new(facts, "restricted", tpv_error_to_json(&err));
    } else if (s->start->gpu.pci[0]) {
        s->found->gpu = s->start->gpu;
    } else if (!s->start->retest) { /* NVML may be what hung the first time */
        pick_from_list(s, &err);    /* gpu-state explains a failure */
    }
}

json_t *tpv_startup(const struct tpv_start *start, struct tpv_found_gpu *out)
{
    struct search s = { .start = start, .found = out };
    json_t *facts = json_pack("{s:o, s:s}", "host", host_identity(), "version", PACKAGE_VERSION);

    *out = (struct tpv_found_gpu){ 0 };
    if (!facts)
        return NULL;
    if (start->settings.backend == TPV_BACKEND_CUDA)
        find_gpu(&s, facts);
    json_object_set_new(facts, "gpu", tpv_gpu_to_json(&out->gpu, familiar_index(&s)));
    json_object_set_new(facts, "visible", json_integer(s.visible));
    if (s.driver)
        json_object_set_new(facts, "driver", json_integer(s.driver));
    if (s.nccl.version[0])
        json_object_set_new(
            facts, "nccl",
            json_pack("{s:s, s:o}", "version", s.nccl.version, "path", tpv_json_text(s.nccl.path)));
    tpv_cpus_describe(facts);
    tpv_cpus_narrow(start->settings.sysroot, &out->gpu, s.visible);
    tpv_facts_collect(&start->settings, facts);
    return facts;
}
