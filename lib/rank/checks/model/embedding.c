/* A vocabulary-parallel embedding, after lmdeploy's test: each rank looks tokens up in its shard,
 * and a sum leaves every row on every rank. One addend at most is not zero, so the sum is exact. */
#include "rank/checks/check.h"
#include "rank/checks/model/shard.h"
#include "rank/checks/model/tile.h"
#include "rank/checks/model/upload.h"
#include "rank/checks/p2p/peers.h"

#include <stdlib.h>

TPV_KERNEL_EACH("model", tpv_embedded, struct tpv_embedded_args)

/* A CPU would take seconds over the real tables. */
#define HOST_NARROWING 128

/* The last is not of the original grid: it leaves shards empty from four ranks on. */
static const struct {
    int vocabulary, width;
} tables[] = {
    { 65576, 4096 }, { 65576, 768 }, { 65533, 4096 }, { 65533, 768 },
    { 3333, 4096 },  { 3333, 768 },  { 70, 768 },
};
static const int token_counts[] = { 1024, 1011, 128 };

enum {
    TABLES = TPV_COUNT(tables),
    GRID_TABLES = TABLES - 1,
    BATCHES = TPV_COUNT(token_counts),
    MOST_TOKENS = 1024,
    MOST_SHARDS = 8,
    PADDINGS = 4,
    EDGE_TOKENS = 2 * (MOST_SHARDS + 2),
    MOST_SUMS = TABLES * (BATCHES + 1),
    MOST_LOOKUPS = TABLES * (BATCHES + PADDINGS),
};

struct ids {
    int32_t drawn[BATCHES][MOST_TOKENS];
    int32_t edges[EDGE_TOKENS];
};

struct lookup {
    struct tpv_table table;
    int padding_index, tokens;
    const int32_t *ids;
    uint16_t *out;
};

/* All cases on one communicator, whose sums go in one submission. */
struct round {
    struct tpv_run *run;
    struct tpv_comm *comm;
    uint64_t seed;
    struct ids *ids; /* of each table, on the device */
    uint16_t *rows;
    struct lookup lookups[MOST_LOOKUPS];
    struct tpv_op sums[MOST_SUMS];
    size_t nlookups, nsums;
};

static size_t width_of(const struct tpv_run *run, int table)
{
    return (size_t)tables[table].width / (run->dev->small_work ? HOST_NARROWING : 1);
}

static size_t largest_shard(const struct tpv_run *run, int ranks)
{
    return (size_t)tpv_shard_rows(tables[0].vocabulary, ranks) * width_of(run, 0) *
           sizeof(uint16_t);
}

/* The edges are both sides of each shard's edges and of the vocabulary's end, and so take in ids
 * that no rank owns. */
static void choose_ids(const struct round *round, int table, struct ids *ids)
{
    const int vocabulary = tables[table].vocabulary, ranks = round->comm->team.size;

    for (int i = 0; i < BATCHES * MOST_TOKENS; i++)
        ids->drawn[i / MOST_TOKENS][i % MOST_TOKENS] =
            (int32_t)(tpv_hash(round->seed, TABLES + table, i) % (uint64_t)vocabulary);
    for (int edge = 0; edge < EDGE_TOKENS / 2; edge++) {
        const int row = edge <= ranks ? edge * tpv_shard_rows(vocabulary, ranks) : vocabulary;

        ids->edges[2 * edge] = row - 1;
        ids->edges[2 * edge + 1] = row;
    }
}

static int upload_ids(struct round *round, struct tpv_error *err)
{
    struct ids *ids = calloc(TABLES, sizeof *ids);

    if (!ids)
        return tpv_fail_memory(err);
    for (int table = 0; table < TABLES; table++)
        choose_ids(round, table, &ids[table]);

    const int rc = tpv_upload(round->run, TPV_I32, ids, TABLES * sizeof *ids / sizeof(int32_t),
                              (void **)&round->ids, err);
    free(ids);
    return rc;
}

/* Looks the same ids up under each of several padding indices, and queues one sum for them all. */
static int look_up(struct round *round, const struct tpv_shard *shard, const int32_t *ids,
                   int tokens, const int *paddings, size_t count, struct tpv_error *err)
{
    const size_t elements = (size_t)tokens * shard->table.width;
    uint16_t *out;

    if (tpv_output(round->run, TPV_BF16, count * elements, (void **)&out, err) < 0)
        return -1;
    round->sums[round->nsums++] = (struct tpv_op){ TPV_ALLREDUCE, TPV_BF16, .send = out,
                                                   .recv = out, .count = count * elements };
    for (size_t i = 0; i < count; i++, out += elements) {
        round->lookups[round->nlookups++] =
            (struct lookup){ shard->table, paddings[i], tokens, ids, out };
        if (tpv_shard_look_up(round->run->dev, shard, paddings[i], ids, tokens, out, err) < 0)
            return -1;
    }
    return 0;
}

static int look_up_table(struct round *round, int table, struct tpv_error *err)
{
    const int vocabulary = tables[table].vocabulary;
    const int rows = tpv_shard_rows(vocabulary, round->comm->team.size);
    const int paddings[PADDINGS] = { TPV_NO_PADDING, 0, rows < vocabulary ? rows : 0, -1 };
    const struct ids *ids = &round->ids[table];
    const struct tpv_shard shard = {
        .table = { round->seed, (uint32_t)table, (uint32_t)vocabulary,
                   (uint32_t)width_of(round->run, table) },
        .first_row = round->comm->team.rank * rows,
        .row_count = rows,
        .rows = round->rows,
    };

    if (tpv_shard_generate(round->run->dev, &shard, err) < 0)
        return -1;
    for (int b = 0; table < GRID_TABLES && b < BATCHES; b++)
        if (look_up(round, &shard, ids->drawn[b], token_counts[b], paddings, 1, err) < 0)
            return -1;
    return look_up(round, &shard, ids->edges, EDGE_TOKENS, paddings, PADDINGS, err);
}

static int expect_rows(const struct round *round, const struct lookup *lookup,
                       struct tpv_error *err)
{
    const struct tpv_table *table = &lookup->table;
    struct tpv_embedded_args args = {
        .count = (uint64_t)lookup->tokens * table->width,
        .ids = lookup->ids,
        .sum = lookup->out,
        .padding_row = tpv_padding_row((int)table->vocabulary, lookup->padding_index),
        .table = *table,
    };

    if (tpv_expect_tally(round->run, TPV_BF16, args.count, &args.tally, err,
                         "%d tokens from a table of %u x %u%s, %s all-reduce over %d ranks",
                         lookup->tokens, table->vocabulary, table->width,
                         args.padding_row < 0 ? "" : " with a padding index",
                         round->comm->transport->name, round->comm->team.size) < 0)
        return -1;
    return tpv_embedded(round->run->dev, &args, err);
}

static int embed(struct tpv_run *run, struct tpv_comm *comm, uint64_t seed, struct tpv_result *res,
                 struct tpv_error *err)
{
    const size_t mark = tpv_scratch_mark(run);
    struct round round = { .run = run, .comm = comm, .seed = seed };

    if (upload_ids(&round, err) < 0 ||
        tpv_scratch(run, largest_shard(run, comm->team.size), (void **)&round.rows, err) < 0)
        return -1;
    for (int table = 0; table < TABLES; table++)
        if (look_up_table(&round, table, err) < 0)
            return -1;
    if (tpv_comm_submit(comm, round.sums, round.nsums, err) < 0)
        return -1;
    for (size_t i = 0; i < round.nlookups; i++)
        if (expect_rows(&round, &round.lookups[i], err) < 0)
            return -1;
    if (tpv_verify_collect(run, res, err) < 0)
        return -1;
    tpv_scratch_rewind(run, mark);
    return 0;
}

/* No group is smaller than a pair, unless the world is. */
static size_t scratch(const struct tpv_run *run)
{
    size_t bytes = largest_shard(run, TPV_MIN(run->size, 2)) + TABLES * sizeof(struct ids);
    size_t tokens = (size_t)PADDINGS * EDGE_TOKENS;

    for (int b = 0; b < BATCHES; b++)
        tokens += (size_t)token_counts[b];
    for (int table = 0; table < TABLES; table++)
        bytes += tokens * width_of(run, table) * sizeof(uint16_t);
    return bytes + (size_t)(MOST_SUMS + 2) * TPV_OUTPUT_OVERHEAD;
}

static int embedding(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_tile tile;
    struct tpv_comm *peers;
    const char *why_not;

    if (tpv_tile_open(run, &tile, err) < 0 || embed(run, tile.comm, tile.seed, res, err) < 0 ||
        tpv_run_peers(run, &peers, &why_not, err) < 0)
        return -1;
    res->cases = GRID_TABLES * BATCHES;
    tpv_result_metric(res, "stronger_cases", TABLES * PADDINGS, TPV_FOLD_MAX);
    tpv_result_metric(res, "custom_allreduce_ranks", peers != NULL, TPV_FOLD_SUM);
    if (run->dev->small_work)
        tpv_result_note(res, "tables are 1/%d as wide on the host back end", HOST_NARROWING);
    if (!peers) {
        tpv_result_note(res, "the sum by the custom all-reduce skipped: %s", why_not);
        return 0;
    }
    return embed(run, peers, tpv_hash(run->seed, 1, peers->team.seats[0].job_rank), res, err);
}

const struct tpv_check tpv_check_embedding = { .scratch = scratch, .run = embedding };
