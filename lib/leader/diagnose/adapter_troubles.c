#include "leader/diagnose/adapter_troubles.h"

#include "common/base/text.h"
#include "leader/diagnose/proof.h"

#include <stdio.h>
#include <string.h>

struct tpv_name tpv_name_port(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    const struct tpv_report_rank *rank = tpv_report_rank(r->report, row->own->rank);
    struct tpv_name out = { "" };

    tpv_text_append(out.text, sizeof out.text, "%s %s port %d", rank->node, row->own->adapter,
                    row->own->port);
    if (tpv_gpu_exists(&rank->gpu))
        tpv_text_append(out.text, sizeof out.text, " (of GPU %d, %s)", rank->gpu_index,
                        rank->gpu.pci);
    return out;
}

static struct tpv_name name_partners(const struct tpv_port_review *r,
                                     const struct tpv_port_row *row)
{
    int ranks[TPV_COUNT(row->partners)];

    for (int i = 0; i < row->npartners; i++)
        ranks[i] = row->partners[i]->own->rank;
    return tpv_name_nodes(r->report, (struct tpv_ranks){ ranks, row->npartners });
}

struct tpv_name tpv_tell_failure(const struct tpv_transfer *failure)
{
    struct tpv_name out = { "" };

    if (failure->at_bytes)
        tpv_text_append(out.text, sizeof out.text, "at %s, ", TPV_SIZE((size_t)failure->at_bytes));
    tpv_text_append(out.text, sizeof out.text, "%s", failure->why);
    return out;
}

TPV_PRINTF(4)
static struct tpv_port_case make_case(enum tpv_id id, enum tpv_verdict verdict,
                                      const struct tpv_transfer *sample, const char *format, ...)
{
    struct tpv_port_case out = { id, verdict, sample };
    va_list args;

    va_start(args, format);
    vsnprintf(out.clause, sizeof out.clause, format, args);
    va_end(args);
    return out;
}

static bool always_fails(const struct tpv_port_tally *tally)
{
    return tally->failed && !tally->passed;
}

static bool always_slow(const struct tpv_port_tally *tally)
{
    return tally->passed >= 2 && tally->slow == tally->passed;
}

static bool works_on_rail(const struct tpv_port_row *row)
{
    return row->out.passed + row->in.passed > 0;
}

/* Whether a like adapter of the same node has passed in that loop. */
static bool has_control(const struct tpv_port_review *r, const struct tpv_port_row *row,
                        bool in_gpu)
{
    TPV_FOR (other, r->table.rows)
        if (tpv_port_node(r, *other) == tpv_port_node(r, row) &&
            (in_gpu ? (*other)->gpu : (*other)->host).passed &&
            strcmp((*other)->own->board, row->own->board) == 0 &&
            strcmp((*other)->own->addressing, row->own->addressing) == 0)
            return true;
    return false;
}

/* Some adapters do not send to themselves, and work all the same. */
static bool fails_in_loop(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    (void)r;
    return always_fails(&row->host) && (tpv_is_wrong(row->host.failure) || !row->npartners);
}

static struct tpv_port_case describe_loop(const struct tpv_port_review *r,
                                          const struct tpv_port_row *row, int nodes)
{
    const struct tpv_transfer *failure = row->host.failure;
    bool proven = nodes == 1 && row->host.failed >= 2 && has_control(r, row, false);

    for (int i = 0; i < row->npartners; i++)
        proven |= nodes == 1 && row->host.failed >= 2 && row->partners[i]->host.passed;
    if (failure->end == TPV_TRANSFER_REFUSED)
        return make_case(TPV_ID_RDMA_SETUP, TPV_SETUP, failure, "cannot be used: %s", failure->why);
    return make_case(tpv_is_wrong(failure) ? TPV_ID_WRONG_DATA : TPV_ID_RDMA_FAILURE,
                     proven ? TPV_HARDWARE : TPV_FAIL, failure,
                     "%s even to itself, from the host's memory (%s)%s",
                     tpv_is_wrong(failure) ? "sends wrong data" : "cannot send",
                     tpv_tell_failure(failure).text,
                     proven ? "" : ", but no other adapter of the node passes that test");
}

static bool fails_with_gpu(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    (void)r;
    return always_fails(&row->gpu) && row->host.passed;
}

/* ACS on one bridge can lose transfers, so only wrong data convicts. */
static struct tpv_port_case describe_gpu_path(const struct tpv_port_review *r,
                                              const struct tpv_port_row *row, int nodes)
{
    const struct tpv_transfer *failure = row->gpu.failure;
    const bool proven =
        nodes == 1 && tpv_is_wrong(failure) && row->gpu.failed >= 2 && has_control(r, row, true);
    struct tpv_port_case out =
        make_case(proven ? TPV_ID_WRONG_DATA : TPV_ID_RDMA_GPU_PATH,
                  proven ? TPV_HARDWARE : TPV_SETUP, failure,
                  "works with the host's memory, but %s its GPU's (%s), so the fault is in the "
                  "GPUDirect path",
                  tpv_is_wrong(failure) ? "gets wrong data from" : "not with",
                  tpv_tell_failure(failure).text);

    out.remedy = proven ? "Check that GPU, and the PCIe switch between it and the adapter." : NULL;
    return out;
}

static bool fails_on_rail(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    (void)r;
    return row->out.failed + row->in.failed >= 2 && !works_on_rail(row);
}

/* One that failed only with ports that are broken by themselves is not to blame. */
static bool is_cut_off(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    for (int i = 0; fails_on_rail(r, row) && i < row->npartners; i++)
        if (!row->partners[i]->told && !(always_fails(&row->partners[i]->host) && row->host.passed))
            return true;
    return false;
}

static bool loses_long_packets(const struct tpv_transfer *failure)
{
    return failure->end == TPV_TRANSFER_STALLED && failure->passed_bytes &&
           failure->at_bytes <= failure->mtu;
}

static bool any_rail_works(const struct tpv_port_review *r)
{
    TPV_FOR (row, r->table.rows)
        if (works_on_rail(*row))
            return true;
    return false;
}

static const char *doubt_about_rail(const struct tpv_port_review *r, const struct tpv_port_row *row,
                                    int nodes)
{
    int witnesses = 0;

    for (int i = 0; i < row->npartners; i++)
        witnesses += works_on_rail(row->partners[i]);
    if (r->job->nodes == 2 && nodes == 2)
        return "two nodes cannot tell which end is at fault";
    if (nodes > 1)
        return "adapters of other nodes fail too, and a switch that they share may be the cause";
    if (witnesses < 2 && !(always_fails(&row->host) && row->partners[0]->host.passed))
        return "too few of its partners pass with others";
    return tpv_doubt_about_adapter(r->job, r->report, row->own->rank);
}

static struct tpv_port_case describe_rail(const struct tpv_port_review *r,
                                          const struct tpv_port_row *row, int nodes)
{
    const struct tpv_transfer *failure = row->out.failure ? row->out.failure : row->in.failure;
    const struct tpv_name partners = name_partners(r, row);
    const char *theirs = row->partners[0]->own->addressing;

    if (strcmp(theirs, row->own->addressing) != 0)
        return make_case(TPV_ID_GID, TPV_SETUP, failure,
                         "does not reach %s: its address is %s, and theirs %s", partners.text,
                         row->own->addressing, theirs);
    if (loses_long_packets(failure))
        return make_case(TPV_ID_RDMA_MTU, TPV_SETUP, failure,
                         "reaches %s with packets of %d bytes, but not of %d, so its path has a "
                         "smaller MTU than its own %d",
                         partners.text, failure->passed_bytes, failure->at_bytes, row->own->mtu);
    if (failure->end == TPV_TRANSFER_REFUSED)
        return make_case(TPV_ID_RDMA_SETUP, TPV_SETUP, failure, "does not reach %s: %s",
                         partners.text, failure->why);

    const char *doubt = doubt_about_rail(r, row, nodes);
    const bool everywhere = doubt && !any_rail_works(r);
    struct tpv_port_case out =
        make_case(tpv_is_wrong(failure) && !doubt ? TPV_ID_WRONG_DATA : TPV_ID_RDMA_FAILURE,
                  everywhere ? TPV_SETUP
                  : doubt    ? TPV_FAIL
                             : TPV_HARDWARE,
                  failure, "%s %s (%s)%s%s%s",
                  tpv_is_wrong(failure) ? "exchanges wrong data with" : "gets no data to or from",
                  partners.text, tpv_tell_failure(failure).text,
                  row->host.passed ? ", though it can send to itself" : "", doubt ? "; " : "",
                  everywhere && r->job->nodes > 2 ? "no rail works"
                  : doubt                         ? doubt
                                                  : "");
    if (everywhere)
        out.remedy = "Check the network's set-up: NCCL_IB_HCA, NCCL_IB_GID_INDEX, routes and "
                     "partitions. Then check the cables.";
    return out;
}

static const struct tpv_transfer *wrong_in_loop(const struct tpv_port_row *row)
{
    if (row->host.failure && tpv_is_wrong(row->host.failure))
        return row->host.failure;
    return row->gpu.failure && tpv_is_wrong(row->gpu.failure) ? row->gpu.failure : NULL;
}

/* What is left has passed at other times, or with other partners. */
static bool has_stray_failure(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    const struct tpv_transfer *failure = row->out.failure;

    return (failure && !tpv_port_receiver(&r->table, failure)->told) || wrong_in_loop(row);
}

static struct tpv_port_case describe_stray(const struct tpv_port_review *r,
                                           const struct tpv_port_row *row, int nodes)
{
    const struct tpv_transfer *wrong = wrong_in_loop(row);
    const struct tpv_transfer *failure = wrong ? wrong : row->out.failure;

    (void)nodes;
    return make_case(tpv_is_wrong(failure) ? TPV_ID_WRONG_DATA_ONCE : TPV_ID_RDMA_FAILURE, TPV_FAIL,
                     failure, "failed to %s (%s), and passed in other transfers",
                     failure->route == TPV_ROUTE_RAIL
                         ? tpv_name_port(r, tpv_port_receiver(&r->table, failure)).text
                         : "itself",
                     tpv_tell_failure(failure).text);
}

static bool is_slow_on_rail(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    (void)r;
    return always_slow(&row->out) || always_slow(&row->in);
}

/* NCCL would use the GPU's memory where that works, and the host's may be far away. */
static bool is_slow_in_loop(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    (void)r;
    return always_slow(row->gpu.passed ? &row->gpu : &row->host) &&
           row->out.slow == row->out.passed;
}

static struct tpv_port_case slow_case(enum tpv_verdict verdict, const struct tpv_transfer *fastest,
                                      const char *where, const char *more)
{
    return make_case(TPV_ID_RDMA_SLOW, verdict, fastest,
                     "moves %.3g GB/s %s, where %.3g are to be expected%s", fastest->gbps, where,
                     fastest->expected_gbps, more);
}

static struct tpv_port_case describe_slow_loop(const struct tpv_port_review *r,
                                               const struct tpv_port_row *row, int nodes)
{
    const bool path = row->gpu.passed && !always_slow(&row->host);
    struct tpv_port_case out =
        slow_case(TPV_WARN, row->gpu.passed ? row->gpu.fastest : row->host.fastest, "to itself",
                  path ? "; the host's memory is fast, so the GPUDirect path is what is slow" : "");

    (void)r, (void)nodes;
    out.remedy =
        path ? tpv_ids[TPV_ID_RDMA_GPU_PATH].remedy
             : "Check the adapter's PCIe link and its firmware, and look for other traffic on it.";
    return out;
}

static struct tpv_port_case describe_slow_rail(const struct tpv_port_review *r,
                                               const struct tpv_port_row *row, int nodes)
{
    const bool sending = always_slow(&row->out);
    const bool proven = nodes == 1 && row->npartners >= 2 &&
                        tpv_adapter_counts_errors(r->report, row->own->rank, row->own->adapter) &&
                        !tpv_doubt_about_adapter(r->job, r->report, row->own->rank);
    struct tpv_name where = { "" };

    tpv_text_append(where.text, sizeof where.text, "%s %s", sending ? "to" : "from",
                    name_partners(r, row).text);
    return slow_case(proven ? TPV_HARDWARE : TPV_WARN, (sending ? row->out : row->in).fastest,
                     where.text, proven ? ", and it counts errors" : "");
}

static bool has_smaller_mtu(const struct tpv_port_review *r, const struct tpv_port_row *row)
{
    const struct tpv_finding known = { TPV_ID_PORT_SETTINGS_DIFFER, TPV_WARN, .check = "launch" };

    return row->npartners && row->own->mtu < row->partners[0]->own->mtu &&
           !tpv_report_has(r->report, &known, row->own->rank);
}

static struct tpv_port_case describe_mtu(const struct tpv_port_review *r,
                                         const struct tpv_port_row *row, int nodes)
{
    (void)r, (void)nodes;
    return make_case(TPV_ID_RDMA_MTU, TPV_WARN, row->own,
                     "has an MTU of %d, and its partner one of %d", row->own->mtu,
                     row->partners[0]->own->mtu);
}

const struct tpv_port_trouble tpv_port_troubles[] = {
    { fails_in_loop, describe_loop },
    { is_cut_off, describe_rail, "RDMA transfers fail" },
    { fails_with_gpu, describe_gpu_path },
    { has_stray_failure, describe_stray },
    { is_slow_in_loop, describe_slow_loop },
    { is_slow_on_rail, describe_slow_rail, "RDMA transfers are slow" },
    { has_smaller_mtu, describe_mtu },
    { NULL },
};
