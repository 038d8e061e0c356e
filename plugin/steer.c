#include "plugin/steer.h"

#include "common/base/hostlist.h"
#include "plugin/hosts.h"
#include "plugin/restart.h"
#include "plugin/srun_line.h"

#include <stdlib.h>
#include <string.h>

#define STEERED "TP_VALIDATE_PLUGIN_STEERED"

struct change {
    const struct tpv_task_variables *variables;
    struct tpv_strings all, kept;
};

static const char *get(const struct change *c, const char *name)
{
    return c->variables->get(c->variables->arg, name);
}

static void replace(const struct change *c, const char *name, const char *value)
{
    if (get(c, name) && value)
        c->variables->set(c->variables->arg, name, value);
}

static void replace_number(const struct change *c, const char *name, const char *twin, int number)
{
    char text[16];

    snprintf(text, sizeof text, "%d", number);
    replace(c, name, text);
    replace(c, twin, text);
}

/* Of a variable such as "2(x3),1". Returns the sum of what is kept. */
static int keep_counts(const struct change *c, const char *name)
{
    int *counts = calloc((size_t)c->all.count + 1, sizeof *counts), kept = 0, sum = 0;
    char *text = NULL;
    size_t size;
    FILE *out = counts ? open_memstream(&text, &size) : NULL;

    if (out) {
        tpv_counts_read(get(c, name), counts, c->all.count);
        for (int i = 0; i < c->all.count && kept < c->kept.count; i++)
            if (strcmp(c->all.list[i], c->kept.list[kept]) == 0)
                sum += counts[kept++] = counts[i];
        for (int i = 0, alike; i < kept; i += alike) {
            for (alike = 1; i + alike < kept && counts[i + alike] == counts[i];)
                alike++;
            fprintf(out, "%s%d", i ? "," : "", counts[i]);
            if (alike > 1)
                fprintf(out, "(x%d)", alike);
        }
        fclose(out);
    }
    replace(c, name, text);
    free(text);
    free(counts);
    return sum;
}

/* "8", or "h100:8". */
static void replace_gpus(const struct change *c, int gpus)
{
    const char *old = get(c, "SLURM_GPUS"), *colon = old ? strrchr(old, ':') : NULL;
    char text[128];

    snprintf(text, sizeof text, "%.*s%d", colon ? (int)(colon + 1 - old) : 0, colon ? old : "",
             gpus);
    replace(c, "SLURM_GPUS", text);
}

void tpv_steer_variables(const struct tpv_task_variables *variables,
                         const struct tpv_passage *passage)
{
    struct change c = { variables };
    char text[sizeof passage->dropped + 32];

    if (!passage->dropped[0])
        return;
    tpv_hosts_expand(&c.all, get(&c, "SLURM_JOB_NODELIST"));
    tpv_hosts_expand(&c.kept, get(&c, "SLURM_JOB_NODELIST"));
    tpv_hosts_drop(&c.kept, passage->dropped);

    char *list = tpv_hostlist(c.kept.list, (size_t)c.kept.count);
    replace(&c, "SLURM_JOB_NODELIST", list);
    replace(&c, "SLURM_NODELIST", list);
    replace_number(&c, "SLURM_JOB_NUM_NODES", "SLURM_NNODES", c.kept.count);
    replace_number(&c, "SLURM_NTASKS", "SLURM_NPROCS", keep_counts(&c, "SLURM_TASKS_PER_NODE"));
    keep_counts(&c, "SLURM_JOB_CPUS_PER_NODE");
    replace_gpus(&c, passage->gpus);
    if (passage->host_is_faulty)
        replace(&c, "CUDA_VISIBLE_DEVICES", "");
    snprintf(text, sizeof text, "%s %s", get(&c, "SLURM_JOB_ID"), passage->dropped);
    variables->set(variables->arg, TPV_ENV_DROPPED, passage->shrunk ? NULL : text);
    free(list);
    tpv_strings_clear(&c.all);
    tpv_strings_clear(&c.kept);
}

const char *tpv_steer_dropped(void)
{
    const char *dropped = getenv(TPV_ENV_DROPPED), *job = getenv("SLURM_JOB_ID");

    return dropped && job && strncmp(dropped, job, strlen(job)) == 0 && dropped[strlen(job)] == ' '
               ? dropped + strlen(job) + 1
               : NULL;
}

/* srun takes a value with a slash for a file of names. */
static void add_excluded(struct tpv_strings *nodes, const char *value)
{
    FILE *file = value && strchr(value, '/') ? fopen(value, "re") : NULL;
    char line[4096];

    if (!file) {
        tpv_hosts_expand(nodes, value);
        return;
    }
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "#\r\n")] = '\0';
        tpv_hosts_expand(nodes, line);
    }
    fclose(file);
}

void tpv_steer_srun(const struct tpv_strings *line, int program)
{
    struct tpv_strings nodes = { 0 }, steered = { 0 };
    const bool done = getenv(STEERED);

    unsetenv(STEERED);
    if (done || !tpv_steer_dropped() || tpv_srun_line_is_heterogeneous(line))
        return;
    program -= strcmp(line->list[program - 1], "--") == 0;
    add_excluded(&nodes, tpv_line_value(line, program, "--exclude", 8, 'x'));
    tpv_hosts_expand(&nodes, tpv_steer_dropped());

    char *list = tpv_hostlist(nodes.list, (size_t)nodes.count);
    for (int i = 0; list && i < line->count; i++) {
        if (i == program)
            tpv_strings_add(&steered, "--exclude=%s", list);
        tpv_strings_add(&steered, "%s", line->list[i]);
    }
    if (list && program < line->count)
        tpv_restart(&steered, STEERED "=1");
    fprintf(stderr, TPV_LOG_PREFIX "this step cannot be kept off %s, so it does not start\n",
            tpv_steer_dropped());
    exit(tpv_verdict_status(TPV_UNTESTED));
}
