/* The communicators of the user's own layout, numbered as Megatron-LM numbers them: tensor-parallel
 * ranks are neighbours, data-parallel ranks come next, and pipeline stages lie furthest apart. */
#include "rank/checks/check.h"
#include "rank/checks/verify.h"

#include <stdlib.h>

/* Of each operation, whatever the group's size: no group has more ranks. */
#define ELEMENTS TPV_MAX_RANKS

/* A group is the ranks that differ only along one axis. */
struct axis {
    const char *name;
    enum tpv_dtype type;
    int size, stride; /* a negative stride takes the ranks in reverse */
    bool pipeline;
};

enum { MOST_AXES = 3, COLLECTIVES = 4, MOST_OPS = COLLECTIVES + 4 };

/* Operations of one submission, and what each must deliver. */
struct batch {
    struct tpv_run *run;
    const struct axis *axis;
    struct tpv_comm *comm;
    struct tpv_pattern pattern; /* what all have in common */
    struct tpv_op ops[MOST_OPS];
    struct tpv_pattern results[MOST_OPS];
    size_t lengths[MOST_OPS], count;
};

static struct tpv_pattern pattern_of(const struct batch *batch, enum tpv_op_kind kind, int owner)
{
    struct tpv_pattern pattern = batch->pattern;

    pattern.kind =
        kind == TPV_ALLREDUCE || kind == TPV_REDUCESCATTER ? TPV_PATTERN_EXACT : TPV_PATTERN_BITS;
    pattern.stream = kind;
    pattern.owner = owner;
    return pattern;
}

/* Gives the operation an input of `sent` elements and an output of `received`, where not zero. */
static int add(struct batch *batch, struct tpv_op op, struct tpv_pattern input, size_t sent,
               struct tpv_pattern result, size_t received, struct tpv_error *err)
{
    struct tpv_run *run = batch->run;
    void *send = NULL;

    op.type = batch->axis->type;
    if (sent > 0 && (tpv_output(run, op.type, sent, &send, err) < 0 ||
                     tpv_pattern_fill(run->dev, &input, send, sent, err) < 0))
        return -1;
    if (received > 0 && tpv_output(run, op.type, received, &op.recv, err) < 0)
        return -1;
    op.send = send;
    batch->results[batch->count] = result;
    batch->lengths[batch->count] = received;
    batch->ops[batch->count++] = op;
    return 0;
}

static int add_collective(struct batch *batch, enum tpv_op_kind kind, struct tpv_error *err)
{
    const struct tpv_team *team = &batch->comm->team;
    const size_t share = batch->pattern.share, whole = share * (size_t)team->size;
    const size_t sent = kind == TPV_ALLGATHER ? share : whole;
    const size_t received = kind == TPV_REDUCESCATTER ? share : whole;
    const struct tpv_op op = { kind, .count = TPV_MIN(sent, received) };
    struct tpv_pattern result = pattern_of(batch, kind, TPV_REDUCED);

    if (kind == TPV_ALLGATHER)
        result.owner = TPV_GATHERED;
    else if (kind == TPV_BROADCAST)
        result.owner = op.peer;
    else if (kind == TPV_REDUCESCATTER)
        result.first = share * (size_t)team->rank;
    return add(batch, op, pattern_of(batch, kind, team->rank), sent, result, received, err);
}

/* Activations go one way and gradients the other, so each direction has data of its own. */
static int add_neighbour(struct batch *batch, int peer, struct tpv_error *err)
{
    const int rank = batch->comm->team.rank;
    const struct tpv_op send = { TPV_SEND, .peer = peer, .count = ELEMENTS };
    const struct tpv_op receive = { TPV_RECV, .peer = peer, .count = ELEMENTS };
    struct tpv_pattern mine = pattern_of(batch, TPV_SEND, rank);
    struct tpv_pattern theirs = pattern_of(batch, TPV_SEND, peer);

    if (peer < 0 || peer >= batch->comm->team.size)
        return 0;
    mine.first = peer > rank ? ELEMENTS : 0;
    theirs.first = rank > peer ? ELEMENTS : 0;
    if (add(batch, send, mine, ELEMENTS, theirs, 0, err) < 0)
        return -1;
    return add(batch, receive, mine, 0, theirs, ELEMENTS, err);
}

/* Submits the operations added since the last call. */
static int submit(struct batch *batch, struct tpv_error *err)
{
    const struct tpv_team *team = &batch->comm->team;

    if (tpv_comm_submit(batch->comm, batch->ops, batch->count, err) < 0)
        return -1;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->lengths[i] > 0 &&
            tpv_expect_pattern(batch->run, &batch->results[i], batch->ops[i].recv,
                               batch->lengths[i], err, "%s %s in the %s group of rank %d",
                               tpv_dtype_name(batch->axis->type), tpv_op_name(batch->ops[i].kind),
                               batch->axis->name, team->seats[0].job_rank) < 0)
            return -1;
    batch->count = 0;
    return 0;
}

static int open_group(struct tpv_run *run, const struct axis *axis, struct tpv_comm **out,
                      struct tpv_error *err)
{
    const int step = abs(axis->stride), lowest = run->rank - run->rank / step % axis->size * step;
    const int first = axis->stride > 0 ? lowest : lowest + (axis->size - 1) * step;
    int *members = calloc((size_t)axis->size, sizeof *members);

    if (!members)
        return tpv_fail_memory(err);
    for (int i = 0; i < axis->size; i++)
        members[i] = first + i * axis->stride;

    const int rc = tpv_run_group(run, members, axis->size, out, err);
    free(members);
    return rc;
}

static int exercise(struct tpv_run *run, const struct axis *axis, struct tpv_error *err)
{
    static const enum tpv_op_kind kinds[COLLECTIVES] = { TPV_ALLREDUCE, TPV_ALLGATHER,
                                                         TPV_REDUCESCATTER, TPV_BROADCAST };
    struct batch batch = { run, axis };

    if (open_group(run, axis, &batch.comm, err) < 0)
        return -1;

    /* Each group has data of its own, so that what strays from another is wrong. */
    const struct tpv_team *team = &batch.comm->team;
    batch.pattern = (struct tpv_pattern){
        .type = axis->type,
        .ranks = axis->size,
        .seed = tpv_hash(run->seed, (uint64_t)abs(axis->stride), (uint64_t)team->seats[0].job_rank),
        .share = (uint64_t)(ELEMENTS / axis->size),
    };
    for (size_t i = 0; i < TPV_COUNT(kinds); i++)
        if (add_collective(&batch, kinds[i], err) < 0)
            return -1;
    if (submit(&batch, err) < 0)
        return -1;
    if (!axis->pipeline)
        return 0;

    /* A rank that is retested alone is its own neighbour. */
    if (add_neighbour(&batch, team->rank - 1, err) < 0 ||
        add_neighbour(&batch, team->size == 1 ? 0 : team->rank + 1, err) < 0)
        return -1;
    return submit(&batch, err);
}

static void warn_of_straddling(const struct tpv_run *run, int tp, struct tpv_result *res)
{
    int count = 0, first = 0;

    for (int start = 0; start < run->size; start += tp) {
        bool straddles = false;

        for (int r = start; r < start + tp; r++)
            straddles |= run->team.seats[r].node != run->team.seats[start].node;
        if (straddles && count++ == 0)
            first = start;
    }
    if (count > 0)
        tpv_result_add(res,
                       TPV_FINDING(TPV_ID_LAYOUT, .scope = TPV_SCOPE_JOB,
                                   .evidence = { TPV_FIGURE("straddling_groups", count) }),
                       "%d of %d tensor-parallel groups straddle nodes, first that of ranks %d "
                       "to %d",
                       count, run->size / tp, first, first + tp - 1);
}

/* Returns the number of axes. A group of one rank has nothing to exchange, and is left out. */
static int layout_axes(const struct tpv_run *run, int tp, int pp, struct axis *axes)
{
    const int dp = run->size / tp / pp;
    int count = 0;

    if (tp > 1)
        axes[count++] = (struct axis){ "tensor-parallel", TPV_BF16, tp, 1 };
    if (dp > 1 || run->size == 1)
        axes[count++] = (struct axis){ "data-parallel", TPV_F32, dp, tp };
    if (pp > 1)
        axes[count++] = (struct axis){ "pipeline", TPV_BF16, pp, tp * dp, true };
    return count;
}

/* The few ranks of a retest have no layout, so they play every part together. Their reverse order
 * makes it a communicator that has to be split off. */
static int retest_axes(const struct tpv_run *run, struct axis *axes)
{
    axes[0] = (struct axis){ "split", TPV_F32, run->size, -1 };
    axes[1] = (struct axis){ "split", TPV_BF16, run->size, -1, true };
    return 2;
}

static size_t scratch(const struct tpv_run *run)
{
    (void)run;
    return (ELEMENTS * sizeof(float) + TPV_OUTPUT_OVERHEAD) * 2 * MOST_OPS * MOST_AXES;
}

static int groups(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const int tp = TPV_MAX(run->settings->tp, 1), pp = TPV_MAX(run->settings->pp, 1);
    struct axis axes[MOST_AXES];

    if (!run->retest && (run->size % tp != 0 || run->size / tp % pp != 0))
        return tpv_fail(err, TPV_ID_BAD_OPTION, "--tp=%d and --pp=%d do not divide %d ranks", tp,
                        pp, run->size);

    const int count = run->retest ? retest_axes(run, axes) : layout_axes(run, tp, pp, axes);
    for (int i = 0; i < count; i++, res->cases++)
        if (exercise(run, &axes[i], err) < 0)
            return -1;
    if (run->retest)
        return 0;
    tpv_result_note(res, "tp %d, dp %d, pp %d", tp, run->size / tp / pp, pp);
    if (run->rank == 0)
        warn_of_straddling(run, tp, res);
    return 0;
}

const struct tpv_check tpv_check_groups = { .scratch = scratch, .run = groups };
