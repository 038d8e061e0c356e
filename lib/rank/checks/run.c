#include "rank/checks/run_private.h"

#include "common/base/text.h"
#include "rank/checks/verify.h"
#include "rank/health/nccl_conf.h"

#include <stdlib.h>

#define SCRATCH_ALIGNMENT 256

struct tpv_kept {
    struct tpv_kept *next;
    const void *key;
    void *object;
    void (*close)(void *object);
};

struct tpv_split_comm {
    struct tpv_split_comm *next;
    struct tpv_comm *comm;
};

static int open_node_team(struct tpv_run *run, struct tpv_error *err)
{
    const struct tpv_seat *seats = run->team.seats;
    int last_node = 0, count = 0;

    for (int r = 0; r < run->size; r++)
        last_node = TPV_MAX(last_node, seats[r].node);

    int *members = calloc((size_t)run->size + 1, sizeof *members);
    bool *seen = calloc((size_t)last_node + 1, sizeof *seen);
    int rc = members && seen ? 0 : tpv_fail_memory(err);

    for (int r = 0; rc == 0 && r < run->size; r++) {
        run->nodes += !seen[seats[r].node];
        seen[seats[r].node] = true;
        if (seats[r].node == seats[run->rank].node)
            members[count++] = r;
    }
    if (rc == 0)
        rc = tpv_team_subset(&run->node_team, &run->team, members, count, err);
    free(members);
    free(seen);
    return rc;
}

int tpv_run_open(struct tpv_run *run, const int *card, int card_size, struct tpv_error *err)
{
    run->seed = run->settings->seed;
    run->rank = run->team.rank;
    run->size = run->team.size;
    run->private = calloc(1, sizeof *run->private);
    if (!run->private)
        return tpv_fail_memory(err);
    run->nccl = tpv_nccl_settings_read(&run->private->pool, run->settings->sysroot);
    if (open_node_team(run, err) < 0)
        return -1;
    return tpv_team_subset(&run->card_team, &run->team, card ? card : &run->rank,
                           card ? card_size : 1, err);
}

static void close_private(struct tpv_run *run)
{
    struct tpv_run_private *private = run->private;

    for (struct tpv_kept *kept; (kept = private->kept); free(kept)) {
        private->kept = kept->next;
        kept->close(kept->object);
    }
    for (struct tpv_split_comm *group; (group = private->groups); free(group)) {
        private->groups = group->next;
        tpv_comm_close(group->comm);
    }
    tpv_comm_close(private->world);
    tpv_verifier_free(run);
    tpv_device_free(run->dev, private->scratch);
    tpv_pool_free(&private->pool);
    free(private);
}

void tpv_run_close(struct tpv_run *run)
{
    if (run->private)
        close_private(run);
    tpv_device_close(run->dev);
    tpv_team_close(&run->card_team);
    tpv_team_close(&run->node_team);
    tpv_team_close(&run->team);
}

int tpv_run_new_comm(struct tpv_run *run, const struct tpv_team *team, struct tpv_comm **out,
                     struct tpv_error *err)
{
    if (tpv_comm_open(run->transport, team, run->dev, run->faults, out, err) < 0)
        return -1;
    (*out)->address = run->address;
    return 0;
}

int tpv_run_start_world(struct tpv_run *run, struct tpv_error *err)
{
    if (!run->private->world && tpv_run_new_comm(run, &run->team, &run->private->world, err) < 0)
        return -1;
    return tpv_comm_start(run->private->world, err);
}

int tpv_run_world(struct tpv_run *run, struct tpv_comm **out, struct tpv_error *err)
{
    if (tpv_run_start_world(run, err) < 0)
        return -1;
    *out = run->private->world;
    return tpv_comm_connect(*out, err);
}

static bool has_members(const struct tpv_run *run, const struct tpv_comm *comm, const int *members,
                        int size)
{
    if (comm->team.size != size)
        return false;
    for (int i = 0; i < size; i++)
        if (comm->team.seats[i].job_rank != run->team.seats[members[i]].job_rank)
            return false;
    return true;
}

static struct tpv_comm *find_group(const struct tpv_run *run, const int *members, int size)
{
    if (has_members(run, run->private->world, members, size))
        return run->private->world;
    for (const struct tpv_split_comm *group = run->private->groups; group; group = group->next)
        if (has_members(run, group->comm, members, size))
            return group->comm;
    return NULL;
}

int tpv_run_group(struct tpv_run *run, const int *members, int size, struct tpv_comm **out,
                  struct tpv_error *err)
{
    struct tpv_comm *world, *fresh;

    if (tpv_run_world(run, &world, err) < 0)
        return -1;
    *out = find_group(run, members, size);

    /* All ranks take part in a split, also those whose own group already exists. */
    const bool lacking = size > 0 && !*out;
    const int any_lacking = tpv_team_any(&run->team, lacking, err);
    if (any_lacking <= 0)
        return any_lacking;
    if (tpv_comm_split(world, members, lacking ? size : 0, &fresh, err) < 0)
        return -1;
    if (!fresh)
        return 0;

    struct tpv_split_comm *group = malloc(sizeof *group);
    if (!group) {
        tpv_comm_close(fresh);
        return tpv_fail_memory(err);
    }
    *group = (struct tpv_split_comm){ .next = run->private->groups, .comm = fresh };
    run->private->groups = group;
    *out = fresh;
    return 0;
}

int tpv_run_defer(struct tpv_run *run, const void *key, void *object, void (*close)(void *object),
                  struct tpv_error *err)
{
    struct tpv_kept *kept = malloc(sizeof *kept);

    if (!kept) {
        close(object);
        return tpv_fail_memory(err);
    }
    *kept = (struct tpv_kept){ run->private->kept, key, object, close };
    run->private->kept = kept;
    return 0;
}

void *tpv_run_kept(const struct tpv_run *run, const void *key)
{
    for (const struct tpv_kept *kept = run->private->kept; kept; kept = kept->next)
        if (kept->key == key)
            return kept->object;
    return NULL;
}

int tpv_run_reserve(struct tpv_run *run, size_t bytes, struct tpv_error *err)
{
    void *memory;

    if (run->private->scratch || bytes == 0)
        return 0;
    if (tpv_device_alloc(run->dev, bytes, &memory, err) < 0)
        return -1;
    run->private->scratch = memory;
    run->private->scratch_size = bytes;
    return 0;
}

int tpv_scratch(struct tpv_run *run, size_t bytes, void **out, struct tpv_error *err)
{
    struct tpv_run_private *private = run->private;
    const size_t start = tpv_round_up(private->scratch_used, SCRATCH_ALIGNMENT);

    if (start + bytes > private->scratch_size)
        return tpv_fail_bug(err, "a check took more scratch memory than it declared");
    *out = private->scratch + start;
    private->scratch_used = start + bytes;
    return 0;
}

size_t tpv_scratch_mark(const struct tpv_run *run)
{
    return run->private->scratch_used;
}

void tpv_scratch_rewind(struct tpv_run *run, size_t mark)
{
    run->private->scratch_used = mark;
}

static int report_shortage(struct tpv_run *run, size_t wanted, struct tpv_result *res,
                           struct tpv_error *err)
{
    size_t free_bytes, total_bytes;

    if (tpv_device_memory(run->dev, &free_bytes, &total_bytes, err) < 0)
        return -1;
    tpv_result_add(
        res,
        TPV_FINDING(TPV_ID_GPU_MEMORY_SHORT,
                    .evidence = { TPV_FIGURE("wanted_bytes", wanted),
                                  TPV_FIGURE("free_bytes", free_bytes + run->private->scratch_size),
                                  TPV_FIGURE("total_bytes", total_bytes) }),
        "too little free memory: the check wanted %s, and %s of %s were free", TPV_SIZE(wanted),
        TPV_SIZE(free_bytes + run->private->scratch_size), TPV_SIZE(total_bytes));
    return 0;
}

int tpv_run_check(struct tpv_run *run, const struct tpv_check *check, struct tpv_result *res,
                  struct tpv_error *err)
{
    const size_t wanted = check->scratch ? check->scratch(run) : 0;
    const bool lacking = wanted > run->private->scratch_size;
    const int any_lacking = tpv_team_any(&run->team, lacking, err);

    if (any_lacking < 0)
        return -1;
    if (any_lacking) {
        tpv_result_note(res, "not run: too little free memory");
        return lacking ? report_shortage(run, wanted, res, err) : 0;
    }
    run->private->result = res;
    tpv_scratch_rewind(run, 0);
    if (check->run(run, res, err) < 0 || tpv_verify_collect(run, res, err) < 0)
        return -1;
    return 0;
}
