#include "leader/control/roster.h"

#include "leader/control/hub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void tpv_roster_clear(struct tpv_job *job)
{
    for (int r = 0; r < job->size; r++)
        json_decref(job->members[r].facts);
    for (int node = 0; node < job->nodes; node++)
        free(job->node_names[node]);
    free(job->members);
    free(job->node_names);
    job->members = NULL;
    job->node_names = NULL;
    job->size = job->nodes = 0;
}

static int node_index(struct tpv_job *job, json_t *known, const char *name)
{
    const json_t *index = json_object_get(known, name);

    if (index)
        return (int)json_integer_value(index);
    job->node_names[job->nodes] = strdup(name);
    if (!job->node_names[job->nodes])
        return -1;
    json_object_set_new(known, name, json_integer(job->nodes));
    return job->nodes++;
}

int tpv_roster_list(struct tpv_job *job, int size, const json_t *expected, struct tpv_error *err)
{
    json_t *known = json_object();

    tpv_roster_clear(job);
    job->members = calloc((size_t)size, sizeof *job->members);
    job->node_names = calloc((size_t)size, sizeof *job->node_names);
    int rc = known && job->members && job->node_names ? 0 : tpv_fail_memory(err);

    for (; rc == 0 && job->size < size; job->size++) {
        const struct tpv_connection *conn = job->hub->connections[job->size];
        const char *name = conn ? tpv_json_get_text(conn->hello, "node")
                                : json_string_value(json_array_get(expected, (size_t)job->size));
        const bool named = conn || (name && name[0]);
        const int node = named ? node_index(job, known, name) : -1;

        job->members[job->size] =
            (struct tpv_member){ .reachable = conn != NULL, .node = node, .sharers = 1 };
        if (named && node < 0)
            rc = tpv_fail_memory(err);
    }
    json_decref(known);
    return rc;
}

int tpv_roster_node(const struct tpv_job *job, const char *name)
{
    for (int node = 0; node < job->nodes; node++)
        if (strcmp(job->node_names[node], name) == 0)
            return node;
    return -1;
}

/* Adds change to a count, and returns it. */
static int count_of(json_t *counts, const char *first, const char *second, int change)
{
    char key[256];

    snprintf(key, sizeof key, "%s %s", first, second);
    const int count = (int)tpv_json_get_int(counts, key) + change;
    json_object_set_new(counts, key, json_integer(count));
    return count;
}

/* The same, of the ranks that run on the same CPUs as this one. */
static int count_on_cpus(json_t *counts, const struct tpv_member *member, int change)
{
    char cpus[64];

    snprintf(cpus, sizeof cpus, "%d %d %d", member->node,
             (int)tpv_json_get_int(member->facts, "first_cpu"),
             (int)tpv_json_get_int(member->facts, "cpus"));
    return count_of(counts, "cpus", cpus, change);
}

void tpv_roster_adopt(struct tpv_job *job, const struct tpv_trial *startup)
{
    struct tpv_hub *hub = job->hub;
    json_t *counts = json_object();

    for (int r = 0; r < job->size; r++) {
        struct tpv_member *member = &job->members[r];
        const json_t *gpu = json_object_get(startup->outcomes[r].facts, "gpu");

        member->facts = json_incref(startup->outcomes[r].facts);
        member->gpu_index = (int)tpv_json_get_int(gpu, "index");
        tpv_gpu_from_json(&member->gpu, gpu);
        count_on_cpus(counts, member, 1);
        count_of(counts, "uuid", member->gpu.uuid, 1);
        count_of(counts, tpv_json_get_text(member->facts, "host"), member->gpu.pci, 1);
    }

    hub->one_host = true;
    for (int r = 0; r < job->size; r++) {
        struct tpv_member *member = &job->members[r];
        const char *host = tpv_json_get_text(member->facts, "host");
        const int cpus = (int)tpv_json_get_int(member->facts, "cpus");

        member->short_of_cpus = cpus > 0 && count_on_cpus(counts, member, 0) > cpus;
        hub->one_host &= strcmp(host, tpv_json_get_text(job->members[0].facts, "host")) == 0;
        if (!member->gpu.uuid[0])
            continue;
        member->sharers = count_of(counts, "uuid", member->gpu.uuid, 0);
        hub->connections[r]->crowded =
            member->sharers > 1 || count_of(counts, host, member->gpu.pci, 0) > 1;
        hub->any_shared |= hub->connections[r]->crowded;
    }
    json_decref(counts);
}
