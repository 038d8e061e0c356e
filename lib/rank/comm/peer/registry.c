/* The device's table of registered buffers. All ranks reserve its rows in the same order. */
#include "rank/comm/peer/peer_private.h"

#include <stdlib.h>

#define BATCH 16 /* rows in one exchange */

struct offer {
    struct tpv_ipc_handle handle;
    uint64_t bytes; /* 0: the buffer cannot be shared */
};

int tpv_peer_find_row(const struct tpv_peer *peer, const char *buffer, size_t bytes)
{
    for (int row = 0; row < peer->filled_rows; row++) {
        const struct tpv_peer_entry *entry = &peer->entries[row];
        const uintptr_t offset = (uintptr_t)buffer - (uintptr_t)entry->buffer;

        if (entry->lasting && offset < entry->bytes && bytes <= entry->bytes - offset)
            return row;
    }
    return -1;
}

int tpv_peer_reserve_row(struct tpv_peer *peer, char *buffer, size_t bytes, struct tpv_error *err)
{
    if (peer->rows == TPV_PEER_ROWS)
        return tpv_fail_bug(err, "more than %d buffers were registered", TPV_PEER_ROWS);
    if (peer->rows == peer->capacity) {
        const int capacity = TPV_MAX(2 * peer->capacity, BATCH);
        struct tpv_peer_entry *grown = realloc(peer->entries, (size_t)capacity * sizeof *grown);

        if (!grown)
            return tpv_fail_memory(err);
        peer->entries = grown;
        peer->capacity = capacity;
    }
    peer->entries[peer->rows] = (struct tpv_peer_entry){ .buffer = buffer, .bytes = bytes };
    return peer->rows++;
}

void tpv_peer_drop_rows(struct tpv_comm *comm, int first)
{
    struct tpv_peer *peer = tpv_peer_of(comm);

    while (peer->rows > first) {
        const struct tpv_peer_entry *entry = &peer->entries[--peer->rows];

        for (int r = 0; r < comm->team.size; r++)
            if (entry->imported >> r & 1)
                tpv_device_release(comm->dev, &entry->handles[r]);
    }
    peer->filled_rows = TPV_MIN(peer->filled_rows, first);
}

static int accept_offer(struct tpv_comm *comm, struct tpv_peer_entry *entry, int r,
                        const struct offer *offer, char **out, struct tpv_error *err)
{
    const int job_rank = comm->team.seats[r].job_rank;
    struct tpv_error cause;
    void *mapped;

    if (offer->bytes == 0)
        return tpv_fail(err, TPV_ID_PEER_MAPPING, "rank %d cannot share its memory", job_rank);
    if (offer->bytes != entry->bytes)
        return tpv_fail_bug(err, "rank %d registered a buffer of another size", job_rank);
    if (r == comm->team.rank) {
        *out = entry->buffer;
        return 0;
    }
    if (tpv_device_import(comm->dev, &offer->handle, &mapped, &cause) < 0)
        return tpv_fail(err, TPV_ID_PEER_MAPPING, "cannot map the memory of rank %d: %s", job_rank,
                        cause.message);
    entry->handles[r] = offer->handle;
    entry->imported |= 1U << r;
    *out = mapped;
    return 0;
}

/* Returns 1, or 0 with the reason where this rank could not map them all, or -1. */
static int fill_batch(struct tpv_comm *comm, int first, int count, struct tpv_ar_row *last,
                      struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    struct tpv_peer_entry *entries = &peer->entries[first];
    struct offer mine[BATCH] = { 0 }, all[TPV_AR_MAX_RANKS * BATCH];
    struct tpv_ar_row rows[BATCH] = { 0 };
    struct tpv_error ignored;

    for (int i = 0; i < count; i++)
        if (tpv_device_export(comm->dev, entries[i].buffer, &mine[i].handle, &ignored) == 0)
            mine[i].bytes = entries[i].bytes;
    if (tpv_team_gather(&comm->team, mine, all, (size_t)count * sizeof *mine, err) < 0)
        return -1;
    for (int i = 0; i < count; i++)
        for (int r = 0; r < comm->team.size; r++)
            if (accept_offer(comm, &entries[i], r, &all[r * count + i], &rows[i].of[r], err) < 0)
                return 0;
    *last = rows[count - 1];
    if (tpv_device_write(comm->dev, peer->table + first, rows, (size_t)count * sizeof *rows, err) <
        0)
        return -1;
    return 1;
}

/* Empties the rows too, so that a stale graph fails instead of using what is unmapped. */
static int forget_rows(struct tpv_comm *comm, int first, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    const size_t bytes = (size_t)(peer->rows - first) * sizeof *peer->table;

    if (tpv_device_set(comm->dev, peer->table + first, 0, bytes, err) < 0 ||
        tpv_device_wait(comm->dev, err) < 0)
        return -1;
    tpv_peer_drop_rows(comm, first);
    return tpv_team_barrier(&comm->team, err);
}

int tpv_peer_fill_rows(struct tpv_comm *comm, int first, struct tpv_ar_row *last,
                       struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);

    for (int row = first; row < peer->rows; row += BATCH) {
        const int mapped = fill_batch(comm, row, TPV_MIN(peer->rows - row, BATCH), last, err);
        const int any_unmapped = mapped < 0 ? -1 : tpv_team_any(&comm->team, !mapped, err);

        if (any_unmapped < 0)
            return -1;
        if (any_unmapped && mapped)
            tpv_error_set(err, TPV_ID_PEER_MAPPING, "a peer cannot map another's memory");
        if (any_unmapped)
            return forget_rows(comm, first, err);
    }
    peer->filled_rows = peer->rows;
    return 1;
}

int tpv_peer_register_captured(struct tpv_comm *comm, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    struct tpv_ar_row last;

    if (tpv_comm_connect(comm, err) < 0)
        return -1;

    int64_t rows[] = { peer->rows, -peer->rows };
    if (tpv_team_max(&comm->team, rows, TPV_COUNT(rows), err) < 0)
        return -1;
    if (rows[0] != -rows[1])
        return tpv_fail_bug(err, "the ranks captured different calls of the custom all-reduce");
    return tpv_peer_fill_rows(comm, peer->filled_rows, &last, err) > 0 ? 0 : -1;
}

int tpv_peer_register(struct tpv_comm *comm, void *buffer, size_t bytes, struct tpv_error *err)
{
    struct tpv_peer *peer = tpv_peer_of(comm);
    struct tpv_ar_row last;

    if (tpv_peer_register_captured(comm, err) < 0)
        return -1;

    const int row = tpv_peer_reserve_row(peer, buffer, bytes, err);
    if (row < 0)
        return -1;
    peer->entries[row].lasting = true;
    return tpv_peer_fill_rows(comm, row, &last, err);
}

int tpv_peer_unregister_all(struct tpv_comm *comm, struct tpv_error *err)
{
    if (tpv_comm_connect(comm, err) < 0)
        return -1;
    return forget_rows(comm, TPV_PEER_STAGING_ROW + 1, err);
}
