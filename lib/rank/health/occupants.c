/* Whether a GPU is free for active tests. */
#include "common/base/clock.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "rank/health/gres.h"
#include "rank/health/job_process.h"
#include "rank/health/snapshot.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAUSE 0.1
#define MAX_GENERATIONS 64

/* In order of gravity. */
enum owner { OWNER_US, OWNER_JOB, OWNER_MPS, OWNER_VALIDATOR, OWNER_STRANGER };

struct process {
    struct tpv_occupant occupant;
    char name[32];
    enum owner owner;
};

static bool surveyed;

static unsigned parent_of(const char *sysroot, unsigned pid)
{
    char text[1024], value[32];
    uint64_t parent;

    return tpv_file_text(text, sizeof text, "%s/proc/%u/status", sysroot, pid) &&
                   tpv_file_field(text, "PPid:", value, sizeof value) &&
                   tpv_number(value, 10, &parent)
               ? (unsigned)parent
               : 0;
}

/* A program that calls the library may well hold a context already. */
static bool is_caller(const char *sysroot, unsigned pid)
{
    unsigned ancestor = (unsigned)getppid();

    for (int i = 0; i < MAX_GENERATIONS && ancestor > 1 && ancestor != pid; i++)
        ancestor = parent_of(sysroot, ancestor);
    return pid > 0 && (pid == ancestor || pid == (unsigned)getpid());
}

static struct process examine(const char *sysroot, struct tpv_occupant occupant)
{
    struct process p = { .occupant = occupant, .owner = OWNER_STRANGER };
    const bool ours = tpv_process_in_job(sysroot, occupant.pid);

    tpv_file_text(p.name, sizeof p.name, "%s/proc/%u/comm", sysroot, occupant.pid);
    if (is_caller(sysroot, occupant.pid))
        p.owner = OWNER_US;
    else if (strncmp(p.name, "tpv-rank", 8) == 0)
        p.owner = ours || parent_of(sysroot, occupant.pid) == (unsigned)getppid() ? OWNER_US
                                                                                  : OWNER_VALIDATOR;
    else if (strncmp(p.name, "nvidia-cuda-mps", 15) == 0)
        p.owner = OWNER_MPS;
    else if (ours)
        p.owner = OWNER_JOB;
    return p;
}

static struct process gravest_process(const char *sysroot, void *handle)
{
    struct tpv_occupant occupants[TPV_MAX_OCCUPANTS];
    const int count = tpv_collect_occupants(handle, occupants);
    struct process gravest = { .owner = OWNER_US };

    for (int i = 0; i < count; i++) {
        const struct process p = examine(sysroot, occupants[i]);

        if (p.owner > gravest.owner)
            gravest = p;
    }
    return gravest;
}

static int refuse(const struct process *p, struct tpv_error *why_not)
{
    char who[128];

    snprintf(who, sizeof who, "process %u", p->occupant.pid);
    if (*p->name)
        tpv_text_append(who, sizeof who, " (%s)", p->name);
    if (p->occupant.bytes)
        tpv_text_append(who, sizeof who, " with %s", TPV_SIZE(p->occupant.bytes));
    if (p->owner == OWNER_JOB)
        return tpv_fail_with(why_not, TPV_ID_GPU_SHARED,
                             "Validate before the job's other steps start.",
                             "the GPU is busy with this job's own %s", who);
    if (p->owner == OWNER_MPS)
        return tpv_fail(why_not, TPV_ID_GPU_SHARED, "the GPU is shared through MPS, by %s", who);
    if (p->owner == OWNER_VALIDATOR)
        return tpv_fail(why_not, TPV_ID_GPU_BUSY, "the GPU is busy with another validation, %s",
                        who);
    return tpv_fail(why_not, TPV_ID_LEFTOVERS, "the GPU is held by %s, which is not this job's",
                    who);
}

static int check_sharing(const struct tpv_settings *settings, struct tpv_error *why_not)
{
    struct tpv_gres gres = { 0 };

    if (getenv("SLURM_SHARDS_ON_NODE"))
        return tpv_fail(why_not, TPV_ID_GPU_SHARED, "the GPU is shared with other jobs as shards");
    if (getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"))
        return tpv_fail(why_not, TPV_ID_GPU_SHARED, "the GPU is shared through MPS");
    if (settings->prolog && getenv("SLURM_JOB_ID"))
        tpv_gres_read(settings->sysroot, &gres);
    if (gres.shared)
        return tpv_fail_with(
            why_not, TPV_ID_GPU_SHARED, "Use srun --tp-validate for a full test.",
            "the node offers shares of GPUs, and Slurm does not tell a prolog whether "
            "this job has whole ones");
    return 0;
}

/* The handle whose processes compete with this GPU's work, or NULL. */
static void *handle_of(const struct tpv_settings *settings, const struct tpv_gpu *gpu)
{
    struct tpv_error ignored;
    const struct tpv_inventory *inventory = tpv_inventory(settings, &ignored);
    const struct tpv_card *card = inventory ? tpv_inventory_card(inventory, gpu) : NULL;

    if (!card || card->trouble.call)
        return NULL;

    const struct tpv_instance *instance = tpv_inventory_instance(inventory, gpu->uuid);
    if (instance)
        return instance->handle;
    /* An instance that NVML does not list must not answer for its neighbours. */
    return card->mig && strcmp(card->gpu.uuid, gpu->uuid) != 0 ? NULL : card->handle;
}

int tpv_survey_may_load(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                        struct tpv_error *why_not)
{
    if (settings->backend == TPV_BACKEND_HOST)
        return 0;
    surveyed = true;
    if (check_sharing(settings, why_not) < 0)
        return -1;

    void *handle = handle_of(settings, gpu);
    if (!handle || tpv_is_waived(&settings->waivers, TPV_ID_LEFTOVERS))
        return 0;

    /* The last job's processes may only be slow to exit. */
    const double wait = tpv_threshold(settings, TPV_THRESHOLD_LEFTOVER_WAIT);
    const double deadline = tpv_now() + TPV_MIN(wait, settings->timeout / 4);
    struct process p = gravest_process(settings->sysroot, handle);

    while (p.owner >= OWNER_VALIDATOR && tpv_now() < deadline) {
        tpv_sleep(PAUSE);
        p = gravest_process(settings->sysroot, handle);
    }
    return p.owner == OWNER_US ? 0 : refuse(&p, why_not);
}

int tpv_survey_leftovers(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                         struct tpv_error *why)
{
    return !surveyed && tpv_survey_may_load(settings, gpu, why) < 0 && why->id == TPV_ID_LEFTOVERS
               ? -1
               : 0;
}
