/* The custom all-reduce's connection: its memory, its failures and its end. */
#include "rank/comm/peer/peer_private.h"

#include "common/base/clock.h"

#include <stdlib.h>

#define ALIGNMENT 4096
#define ABORT_SECONDS 2

/* Offsets into the area. What comes before staging starts as all ones: empty, and no first call. */
struct layout {
    size_t shared[TPV_AR_ALGORITHMS], staging, control, table, end;
};

static size_t take(struct layout *layout, size_t bytes)
{
    const size_t start = layout->end;

    layout->end += tpv_round_up(bytes, ALIGNMENT);
    return start;
}

static struct layout lay_out(const struct tpv_comm *comm)
{
    const unsigned width = tpv_ar_width((unsigned)comm->team.size);
    const unsigned blocks = tpv_peer_of(comm)->blocks;
    struct layout layout = { 0 };

    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++)
        layout.shared[a] = take(&layout, tpv_peer_pushes(a) ? tpv_ar_box(a, width, blocks, 0, 0)
                                                            : blocks * sizeof(struct tpv_ar_flags));
    layout.staging = take(&layout, TPV_PEER_STAGING_BYTES);
    layout.control = take(&layout, sizeof(struct tpv_ar_control));
    layout.table = take(&layout, TPV_PEER_ROWS * sizeof(struct tpv_ar_row));
    return layout;
}

int tpv_peer_check(const struct tpv_comm *comm, struct tpv_error *err)
{
    static const char *const awaited[] = {
        [TPV_AR_INPUT] = "to send its input",
        [TPV_AR_SUM] = "to send its part of the sum",
        [TPV_AR_OPENING] = "at the opening barrier",
        [TPV_AR_CLOSING] = "at the closing barrier",
    };
    const uint32_t failure = __atomic_load_n(&tpv_peer_of(comm)->status->failure, __ATOMIC_RELAXED);
    const unsigned algorithm = failure >> 16, phase = failure >> 8 & 0xff, peer = failure & 0xff;

    if (!failure)
        return 0;
    if (phase == TPV_AR_UNREGISTERED)
        return tpv_fail_bug(err, "a graph was replayed while its buffers were not registered");
    if (algorithm >= TPV_AR_ALGORITHMS || phase < TPV_AR_INPUT || phase > TPV_AR_CLOSING ||
        peer >= (unsigned)comm->team.size)
        return tpv_fail(err, TPV_ID_ERROR, "the custom all-reduce's status is damaged: %#x",
                        failure);
    return tpv_fail(err, TPV_ID_ERROR, "the custom all-reduce (%s) gave up waiting for rank %d %s",
                    tpv_peer_algorithm_name(algorithm), comm->team.seats[peer].job_rank,
                    awaited[phase]);
}

static int watch(void *comm, struct tpv_error *err)
{
    return tpv_peer_check(comm, err);
}

static int allocate(struct tpv_comm *comm, const struct layout *layout, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    void *status, *area;

    if (tpv_device_alloc_pinned(comm->dev, sizeof *peer->status, &status, err) < 0)
        return -1;
    peer->status = status;
    *peer->status = (struct tpv_ar_status){ 0 };
    if ((tpv_peer_of(comm)->vmm ? tpv_device_alloc_vmm : tpv_device_alloc)(comm->dev, layout->end,
                                                                           &area, err) < 0)
        return -1;
    peer->area = area;
    peer->staging = peer->area + layout->staging;
    peer->control = (void *)(peer->area + layout->control);
    peer->table = (void *)(peer->area + layout->table);
    return 0;
}

/* All of it is done before any peer learns of the area, or a first signal could be wiped out. */
static int initialise(struct tpv_comm *comm, const struct layout *layout, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    struct tpv_ar_control control = { .status = peer->status };

    for (int a = 0; a < TPV_AR_ALGORITHMS; a++)
        for (int block = 0; block < TPV_AR_MAX_BLOCKS; block++)
            control.calls[a][block] = TPV_PEER_FIRST_COUNT;
    if (tpv_peer_load_kernels(comm, err) < 0 ||
        tpv_device_set(comm->dev, peer->area, 0xff, layout->staging, err) < 0 ||
        tpv_device_set(comm->dev, peer->table, 0, layout->end - layout->table, err) < 0)
        return -1;
    return tpv_device_write(comm->dev, peer->control, &control, sizeof control, err);
}

static int share(struct tpv_comm *comm, const struct layout *layout, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    struct tpv_ar_row staging;

    peer->exposed = true;
    if (tpv_peer_reserve_row(peer, peer->staging, TPV_PEER_STAGING_BYTES, err) < 0 ||
        tpv_peer_fill_rows(comm, TPV_PEER_STAGING_ROW, &staging, err) <= 0)
        return -1;
    for (int a = 0; a < TPV_AR_ALGORITHMS; a++)
        for (int r = 0; r < comm->team.size; r++)
            peer->shared[a].of[r] = staging.of[r] - layout->staging + layout->shared[a];
    return tpv_device_watch(comm->dev, watch, comm, err);
}

static int peer_start(struct tpv_comm *comm, struct tpv_error *err)
{
    const int ranks = comm->team.size;

    if (ranks < 2 || ranks > TPV_AR_MAX_RANKS)
        return tpv_fail_bug(err, "the custom all-reduce takes 2 to 8 ranks, not %d", ranks);

    int64_t fewest_blocks = -(int64_t)tpv_peer_block_limit(comm->dev, ranks);
    if (tpv_team_max(&comm->team, &fewest_blocks, 1, err) < 0)
        return -1;
    tpv_peer_of(comm)->blocks = (unsigned)-fewest_blocks;

    const struct layout layout = lay_out(comm);
    const bool short_of_memory = allocate(comm, &layout, err) < 0;
    if (short_of_memory ? err->verdict != TPV_UNTESTED && !tpv_peer_of(comm)->vmm
                        : initialise(comm, &layout, err) < 0)
        return -1;

    const int any_short = tpv_team_any(&comm->team, short_of_memory, err);
    if (any_short < 0 || short_of_memory)
        return -1;
    if (any_short)
        return tpv_fail_with(err, TPV_ID_GPU_MEMORY_SHORT, "End what else holds the GPUs' memory.",
                             "a peer has too little free memory for the custom all-reduce");
    return share(comm, &layout, err);
}

int tpv_peer_disconnect(struct tpv_comm *comm, struct tpv_error *err)
{
    if (tpv_device_wait(comm->dev, err) < 0)
        return -1;
    tpv_peer_drop_rows(comm, 0);
    if (tpv_team_barrier(&comm->team, err) < 0)
        return -1;
    tpv_peer_of(comm)->exposed = false;
    return 0;
}

/* Ends this rank's waiting kernels by a plain store, which nothing can queue behind them. */
static bool stop_kernels(struct tpv_comm *comm)
{
    const double deadline = comm->dev->deadline;
    struct tpv_error ignored;

    __atomic_store_n(&tpv_peer_of(comm)->status->abort, 1, __ATOMIC_RELAXED);
    comm->dev->deadline = tpv_now() + ABORT_SECONDS;
    const bool idle = tpv_device_wait(comm->dev, &ignored) == 0;
    comm->dev->deadline = deadline;
    return idle;
}

static void peer_close(struct tpv_comm *comm)
{
    struct tpv_peer *peer = tpv_peer_of(comm);

    tpv_device_unwatch(comm->dev, comm);
    if (peer->status && stop_kernels(comm)) {
        tpv_peer_drop_rows(comm, 0);
        tpv_device_free_pinned(comm->dev, peer->status);
        if (!peer->exposed)
            tpv_device_free(comm->dev, peer->area);
    }
    free(peer->entries);
}

static int peer_split(struct tpv_comm *parent, int color, struct tpv_comm *child,
                      struct tpv_error *err)
{
    (void)parent, (void)color;
    return child ? peer_start(child, err) : 0;
}

const struct tpv_transport tpv_transport_peer = {
    .name = "custom",
    .state_size = sizeof(struct tpv_peer),
    .start = peer_start,
    .split = peer_split,
    .submit = tpv_peer_submit,
    .close = peer_close,
};

void tpv_peer_use_vmm(struct tpv_comm *comm)
{
    tpv_peer_of(comm)->vmm = true;
}

void tpv_peer_set_patience(struct tpv_comm *comm, double seconds)
{
    tpv_peer_of(comm)->patience = seconds;
}

int tpv_peer_count_runs(struct tpv_comm *comm, uint32_t runs[TPV_AR_ALGORITHMS],
                        struct tpv_error *err)
{
    struct tpv_ar_control control;

    if (tpv_comm_connect(comm, err) < 0 ||
        tpv_device_read(comm->dev, &control, tpv_peer_of(comm)->control, sizeof control, err) < 0)
        return -1;
    for (int a = 0; a < TPV_AR_ALGORITHMS; a++)
        runs[a] = control.calls[a][0] - TPV_PEER_FIRST_COUNT;
    return 0;
}
