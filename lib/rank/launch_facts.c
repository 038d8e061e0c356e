#include "rank/launch_facts.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"
#include "rank/health/nccl_conf.h"
#include "rank/health/ports.h"
#include "rank/health/survey.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Slurm numbers its batch, extern and interactive steps from here. */
#define FIRST_SPECIAL_STEP 0xfffffff0

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

static int count_in(const char *text)
{
    uint64_t count;

    return text && tpv_number(text, 10, &count) ? (int)TPV_MIN(count, INT32_MAX) : 0;
}

/* From the plugin's words, each "key=value". */
static struct tpv_step_shape read_step(const char *description)
{
    struct tpv_step_shape step = { 0 };
    char words[1024], *rest = words;
    bool unbound = false;

    tpv_text_copy(words, sizeof words, description);
    for (char *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");

        if (strcmp(key, "max-tasks-per-node") == 0) {
            step.tasks_per_node = count_in(value);
        } else if (strcmp(key, "gpus-per-node") == 0) {
            step.gpus_per_node = count_in(value);
        } else if (strcmp(key, "cpus-per-node") == 0) {
            step.cpus_per_node = count_in(value);
        } else if (strcmp(key, "unasked") == 0) {
            step.unasked = count_in(value);
        } else if (strcmp(key, "container") == 0) {
            step.container = count_in(value);
        } else if (strcmp(key, "gpus-per-task") == 0) {
            step.binds_gpus |= count_in(value) > 0;
        } else if (strcmp(key, "gpu-bind") == 0 && value) {
            unbound = strstr(value, "none");
            step.binds_gpus |= strchr(value, ':') || strstr(value, "closest");
        }
    }
    step.binds_gpus &= !unbound;
    return step;
}

/* slurmd gives each task its path from the top, such as "spine.leaf3.n17", and what each part is,
 * such as "switch.switch.node". Only the last may hold dots. Several switches are a host list. */
static void collect_topology(struct tpv_pool *pool, struct tpv_facts *facts)
{
    const char *address = getenv("SLURM_TOPOLOGY_ADDR");
    const char *pattern = getenv("SLURM_TOPOLOGY_ADDR_PATTERN");
    char parts[4096], kinds[256], *more_parts = parts, *more_kinds = kinds;
    const char *leaf = NULL, *kind, *part;

    if (!address || !pattern)
        return;
    tpv_text_copy(parts, sizeof parts, address);
    tpv_text_copy(kinds, sizeof kinds, pattern);
    while ((kind = strsep(&more_kinds, ".")) && (part = strsep(&more_parts, "."))) {
        if (strcmp(kind, "node") == 0 && *part && !more_kinds) {
            facts->leaf = leaf ? tpv_pool_text(pool, leaf) : NULL;
            return;
        }

        /* A node that hangs on a higher switch has an empty part for each level below. */
        leaf = *part ? part : leaf;
    }
    snprintf(parts, sizeof parts, "'%.100s' does not fit its pattern '%.100s'", address, pattern);
    facts->bad_topology = tpv_pool_text(pool, parts);
}

static void collect_slurm(const struct tpv_settings *settings, struct tpv_facts *facts)
{
    const char *step = getenv("SLURM_STEP_ID");
    uint64_t id;
    const bool in_step =
        !settings->prolog && step && tpv_number(step, 10, &id) && id < FIRST_SPECIAL_STEP;

    facts->tasks = in_step ? count_in(getenv("SLURM_STEP_NUM_TASKS")) : 0;
    facts->allocated =
        (int)tpv_text_entries(getenv(in_step ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS"));
    facts->step = read_step(getenv(TPV_ENV_STEP));
}

void tpv_facts_add_ports(const struct tpv_settings *settings, struct tpv_pool *pool,
                         struct tpv_facts *facts)
{
    const struct tpv_port_use use = tpv_port_use(settings, facts->nccl_settings, 1);
    struct tpv_ports ports;

    tpv_ports_collect(settings->sysroot, &ports);
    tpv_ports_describe(settings->sysroot, &ports,
                       tpv_nccl_number(facts->nccl_settings, "NCCL_IB_GID_INDEX", -1));
    for (const struct tpv_port *port = ports.ports; port < ports.ports + ports.count; port++) {
        if (port->management)
            continue;
        TPV_PUSH(pool, facts->ports,
                 {
                     .adapter = tpv_pool_text(pool, port->device),
                     .state = tpv_pool_text(pool, port->physical),
                     .number = (int)port->number,
                     .kind = port->efa          ? TPV_PORT_EFA
                             : port->infiniband ? TPV_PORT_INFINIBAND
                                                : TPV_PORT_ROCE,
                     .active = port->state == TPV_PORT_ACTIVE,
                     .selected = tpv_port_selected(&use, port),
                     .gid_empty = port->gid_empty,
                     .gbps = isfinite(port->gbps) ? port->gbps : 0,
                     .mtu = port->mtu,
                     .gid_type = tpv_pool_text(pool, port->gid_type),
                     .pkey = tpv_pool_text(pool, port->pkey),
                     .firmware = tpv_pool_text(pool, port->firmware),
                 });
    }
}

void tpv_facts_collect(const struct tpv_settings *settings, struct tpv_pool *pool,
                       struct tpv_facts *facts)
{
    struct stat network = { 0 };
    struct rlimit limit;

    /* Processes with the same kernel and network reach each other over loopback. */
    if (!tpv_file_text(facts->host, sizeof facts->host, "%s" BOOT_ID, settings->sysroot))
        tpv_file_text(facts->host, sizeof facts->host, BOOT_ID);
    stat("/proc/self/ns/net", &network);
    tpv_text_append(facts->host, sizeof facts->host, "/%llu", (unsigned long long)network.st_ino);

    facts->nccl_settings = tpv_nccl_settings_read(pool, settings->sysroot);
    facts->nccl_remarks = tpv_nccl_remarks_read(pool, settings->sysroot);
    collect_slurm(settings, facts);
    collect_topology(pool, facts);

    /* NCCL raises the soft limit by itself. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        facts->open_files = (int)TPV_MIN(limit.rlim_max, INT32_MAX);
    if (settings->backend == TPV_BACKEND_HOST)
        return;
    tpv_file_text(facts->driver_release, sizeof facts->driver_release,
                  "%s/sys/module/nvidia/version", settings->sysroot);

    /* The links matter here only to explain traffic. By themselves they are gpu-state's to judge.
     */
    const bool sends =
        settings->checks & (tpv_catalog_of_kind(TPV_PEER) | tpv_catalog_of_kind(TPV_COLLECTIVE));
    if (tpv_gpu_exists(&facts->gpu))
        tpv_survey_details(settings, &facts->gpu, sends, &facts->details);
}

bool tpv_facts_look_is_for_speed(void)
{
    const char *look = getenv(TPV_CLOSER_LOOK);

    return look && strcmp(look, "speed") == 0;
}

void tpv_facts_look_closer(const struct tpv_settings *settings, struct tpv_pool *pool,
                           struct tpv_facts *facts)
{
    struct tpv_ceilings ceilings;
    char obstacles[400];

    if (!getenv(TPV_CLOSER_LOOK) || settings->backend == TPV_BACKEND_HOST)
        return;
    if (tpv_survey_pcie_obstacles(settings, &facts->gpu, obstacles, sizeof obstacles))
        facts->obstacles = tpv_pool_text(pool, obstacles);
    if (tpv_facts_look_is_for_speed()) {
        tpv_survey_ceilings(settings, &facts->gpu, &ceilings);
        facts->handicap = tpv_pool_text(pool, ceilings.handicap);
    }
}
