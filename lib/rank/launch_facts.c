/* What a rank knows of how it was launched. */
#include "leader/diagnose/diagnose.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "leader/diagnose/retest.h"
#include "rank/health/nccl_conf.h"
#include "rank/health/survey.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Slurm numbers its batch, extern and interactive steps from here. */
#define FIRST_SPECIAL_STEP 0xfffffff0

static void set_text(json_t *facts, const char *key, const char *text)
{
    if (text && text[0])
        json_object_set_new(facts, key, tpv_json_text(text));
}

static void set_count(json_t *facts, const char *key, uint64_t count)
{
    if (count > 0)
        json_object_set_new(facts, key, json_integer((json_int_t)TPV_MIN(count, INT32_MAX)));
}

/* Less what only steers the log, and what the rank sets itself. */
static json_t *nccl_environment(void)
{
    json_t *found = json_object();

    for (char **entry = environ; *entry; entry++) {
        const size_t length = strcspn(*entry, "=");
        char name[64], value[256];

        if (strncmp(*entry, "NCCL_", 5) != 0 || !(*entry)[length] || length >= sizeof name ||
            strncmp(*entry, "NCCL_DEBUG", 10) == 0 || strncmp(*entry, "NCCL_VERSION=", 13) == 0 ||
            strncmp(*entry, "NCCL_COMM_BLOCKING=", 19) == 0)
            continue;
        tpv_text_copy(name, length + 1, *entry);
        tpv_text_copy(value, sizeof value, *entry + length + 1);
        json_object_set_new(found, name, tpv_json_text(value));
    }
    return found;
}

static void collect_slurm(const struct tpv_settings *settings, json_t *facts)
{
    const char *step = getenv("SLURM_STEP_ID"), *tasks = getenv("SLURM_STEP_NUM_TASKS");
    uint64_t id, count;
    const bool in_step =
        !settings->prolog && step && tpv_number(step, 10, &id) && id < FIRST_SPECIAL_STEP;

    if (in_step && tasks && tpv_number(tasks, 10, &count))
        set_count(facts, "tasks", count);
    set_count(facts, "allocated",
              tpv_text_entries(getenv(in_step ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS")));
    set_text(facts, "step", getenv("TP_VALIDATE_PLUGIN_STEP"));
}

static void collect_limits(json_t *facts)
{
    struct rlimit limit;

    /* NCCL raises the soft limit on files by itself. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        set_count(facts, "open_files", limit.rlim_max);
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        set_count(facts, "locked_bytes", TPV_MAX(limit.rlim_cur, 1));
}

static void collect_machine(const struct tpv_settings *settings, json_t *facts)
{
    uint64_t active = 0;
    char text[64], layer[32];
    glob_t ports;

    tpv_file_text(text, sizeof text, "%s/sys/module/nvidia/version", settings->sysroot);
    set_text(facts, "driver_release", text);
    tpv_file_list(&ports, settings->sysroot, "/sys/class/infiniband/*/ports/*");
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        tpv_file_text(text, sizeof text, "%s/state", ports.gl_pathv[i]);
        tpv_file_text(layer, sizeof layer, "%s/link_layer", ports.gl_pathv[i]);
        active += text[0] == '4' && strcmp(layer, "InfiniBand") == 0;
    }
    globfree(&ports);
    set_count(facts, "infiniband_ports", active);
}

static void look_closer(const struct tpv_settings *settings, const char *look, json_t *facts)
{
    const json_t *known = json_object_get(facts, "gpu");
    struct tpv_gpu gpu = { 0 };
    struct tpv_ceilings ceilings;
    char obstacles[400];

    tpv_text_copy(gpu.uuid, sizeof gpu.uuid, tpv_json_get_text(known, "uuid"));
    tpv_text_copy(gpu.pci, sizeof gpu.pci, tpv_json_get_text(known, "pci"));
    if (tpv_survey_pcie_obstacles(settings, &gpu, obstacles, sizeof obstacles))
        set_text(facts, "obstacles", obstacles);
    if (strcmp(look, "speed") == 0) {
        tpv_survey_ceilings(settings, &gpu, &ceilings);
        set_text(facts, "handicap", ceilings.handicap);
    }
}

void tpv_facts_collect(const struct tpv_settings *settings, json_t *facts)
{
    const char *look = getenv(TPV_CLOSER_LOOK);

    json_object_set_new(facts, "nccl_environment", nccl_environment());
    json_object_set_new(facts, "nccl_conf", tpv_nccl_conf_read(settings));
    collect_slurm(settings, facts);
    collect_limits(facts);
    if (settings->backend == TPV_BACKEND_HOST)
        return;
    collect_machine(settings, facts);
    if (look)
        look_closer(settings, look, facts);
}
