/* moe-exchange: each token goes in FP8 to its eight experts, and their answers return in bf16. */
#include "kernels/exchange.h"
#include "rank/checks/check.h"
#include "rank/checks/model/tile.h"
#include "rank/checks/model/upload.h"

TPV_KERNEL_EACH("model", tpv_exchange_send, struct tpv_exchange_args)
TPV_KERNEL_EACH("model", tpv_exchange_expert, struct tpv_exchange_args)
TPV_KERNEL_EACH("model", tpv_exchange_match, struct tpv_exchange_args)

#define TOKENS 16  /* of each rank */
#define EXPERTS 32 /* on each rank */
#define CHOSEN 8   /* by each token */
#define OWN_ROWS (TOKENS * CHOSEN)
#define MOST_ROWS (OWN_ROWS * TPV_TILE_MOST)

/* The rows that this rank sends, or gets, in the order of its peers. */
struct side {
    struct tpv_exchange_row rows[MOST_ROWS];
    size_t first[TPV_TILE_MOST + 1];
    struct tpv_exchange_args args;
};

static uint32_t width_of(const struct tpv_run *run)
{
    return run->dev->small_work ? 2 * TPV_EXCHANGE_GROUP : 7168;
}

/* Every rank works out every other's choice, so peers get uneven numbers of rows. */
static size_t route(const struct tpv_tile *tile, int from, int to, struct tpv_exchange_row *out)
{
    const uint64_t share = (uint64_t)tile->size * EXPERTS / CHOSEN;
    size_t count = 0;

    for (int token = from * TOKENS; token < (from + 1) * TOKENS; token++)
        for (int k = 0; k < CHOSEN; k++) {
            const int expert =
                (int)(tpv_hash(tile->seed, 3 + (uint64_t)k, (uint64_t)token) % share) * CHOSEN + k;

            if (expert / EXPERTS == to)
                out[count++] = (struct tpv_exchange_row){ token, expert };
        }
    return count;
}

static int open_side(struct tpv_run *run, const struct tpv_tile *tile, bool own, struct side *side,
                     struct tpv_error *err)
{
    void *rows, *narrow, *scales, *wide;

    for (int peer = 0; peer < tile->size; peer++)
        side->first[peer + 1] =
            side->first[peer] + route(tile, own ? tile->place : peer, own ? peer : tile->place,
                                      side->rows + side->first[peer]);

    const size_t count = side->first[tile->size] * width_of(run);
    if (tpv_upload(run, TPV_I32, side->rows, 2 * side->first[tile->size], &rows, err) < 0 ||
        tpv_output(run, TPV_E4M3, count, &narrow, err) < 0 ||
        tpv_output(run, TPV_F32, count / TPV_EXCHANGE_GROUP, &scales, err) < 0 ||
        tpv_output(run, TPV_BF16, count, &wide, err) < 0)
        return -1;
    side->args =
        (struct tpv_exchange_args){ count, width_of(run), tile->seed, rows, narrow, scales, wide };
    return 0;
}

/* Adds the sends or receives of one array of a side, of which a row has that many elements. */
static size_t add_ops(struct tpv_op *ops, int peers, enum tpv_op_kind kind, const struct side *side,
                      void *data, enum tpv_dtype type, size_t per_row)
{
    for (int peer = 0; peer < peers; peer++) {
        char *start = (char *)data + side->first[peer] * per_row * tpv_dtype_size(type);

        ops[peer] =
            (struct tpv_op){ .kind = kind,
                             .type = type,
                             .peer = peer,
                             .send = kind == TPV_SEND ? start : NULL,
                             .recv = kind == TPV_RECV ? start : NULL,
                             .count = (side->first[peer + 1] - side->first[peer]) * per_row };
    }
    return (size_t)peers;
}

static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const size_t width = width_of(run), groups = width / TPV_EXCHANGE_GROUP;
    struct side own = { .first = { 0 } }, guests = { .first = { 0 } };
    struct tpv_op ops[4 * TPV_TILE_MOST];
    struct tpv_tile tile;
    const char *no_fp8;

    if (tpv_tile_open(run, &tile, err) < 0 ||
        tpv_comm_offers(tile.comm, TPV_FEATURE_FP8, &no_fp8, err) < 0 ||
        open_side(run, &tile, true, &own, err) < 0 ||
        open_side(run, &tile, false, &guests, err) < 0)
        return -1;
    if (no_fp8)
        tpv_result_note(res, "the tokens go as plain bytes, since %s", no_fp8);

    const enum tpv_dtype narrow = no_fp8 ? TPV_U8 : TPV_E4M3;
    size_t count = add_ops(ops, tile.size, TPV_SEND, &own, own.args.narrow, narrow, width);
    count += add_ops(ops + count, tile.size, TPV_RECV, &guests, guests.args.narrow, narrow, width);
    count += add_ops(ops + count, tile.size, TPV_SEND, &own, own.args.scales, TPV_F32, groups);
    count +=
        add_ops(ops + count, tile.size, TPV_RECV, &guests, guests.args.scales, TPV_F32, groups);
    if (tpv_exchange_send(run->dev, &own.args, err) < 0 ||
        tpv_comm_submit(tile.comm, ops, count, err) < 0 ||
        tpv_exchange_expert(run->dev, &guests.args, err) < 0)
        return -1;

    count = add_ops(ops, tile.size, TPV_SEND, &guests, guests.args.wide, TPV_BF16, width);
    count += add_ops(ops + count, tile.size, TPV_RECV, &own, own.args.wide, TPV_BF16, width);
    if (tpv_comm_submit(tile.comm, ops, count, err) < 0 ||
        tpv_expect_tally(run, TPV_BF16, own.args.count, &own.args.tally, err,
                         "the experts' answers in bf16 to tokens in FP8") < 0)
        return -1;
    res->cases++;
    return tpv_exchange_match(run->dev, &own.args, err);
}

static size_t scratch(const struct tpv_run *run)
{
    return (size_t)(OWN_ROWS + MOST_ROWS) * 4 * width_of(run) + 8 * TPV_OUTPUT_OVERHEAD;
}

const struct tpv_check tpv_check_moe_exchange = { .scratch = scratch, .run = run_check };
