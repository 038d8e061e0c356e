/* The custom all-reduce's time for bf16, beside an empty kernel's and, with a GPU for each rank,
 * NCCL's. docs/allreduce.md has the method. */
#include "tests/support/rig.h"

#include "common/base/text.h"
#include "rank/checks/verify.h"

#include <getopt.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

TPV_KERNEL_EACH("pattern", tpv_match, struct tpv_match_args)

#define CALLS 100 /* in a graph */
#define REPLAYS 5 /* in a timing */
#define TIMINGS 7
#define MOST_VALUES 32

#define USAGE                                                                                      \
    "usage: bench/allreduce [--json] [--ranks=N]... [--bytes=N]... [--backend=host]\n"             \
    "                       [--algorithm=push|two-shot-push|one-shot|two-shot]\n"

struct list {
    int count;
    size_t values[MOST_VALUES];
};

struct bench {
    struct rig_options rig;
    struct list ranks, sizes;
    enum tpv_ar_algorithm algorithm;
    bool json;
    int gpus;
    json_t *rows; /* rank 0 adds to them */
};

/* One rank's side of one figure. */
struct timing {
    struct rig *rig;
    struct tpv_comm *comm; /* NULL: the empty kernel */
    char *in, *out;
    size_t count;
};

static void do_nothing(const void *args)
{
    (void)args;
}

static int enqueue(const struct timing *t, struct tpv_error *err)
{
    static const struct tpv_kernel empty = { "allreduce_data", "tpv_empty", sizeof(uint64_t),
                                             do_nothing };
    const uint64_t unused = 0;

    if (t->comm)
        return tpv_comm_sum(t->comm, t->in, t->out, t->count, TPV_BF16, err);
    return tpv_device_launch(t->rig->dev, &empty, (struct tpv_grid){ 1, 32 }, &unused, err);
}

static int record(void *timing, struct tpv_error *err)
{
    for (int i = 0; i < CALLS; i++)
        if (enqueue(timing, err) < 0)
            return -1;
    return 0;
}

/* The slowest rank's time, on new data. A replay before the first mark lines the streams up. */
static int time_once(const struct timing *t, struct tpv_graph *graph, uint32_t stream,
                     int64_t *nanoseconds, struct tpv_error *err)
{
    const struct tpv_team *team = t->rig->team;
    struct tpv_device *dev = t->rig->dev;
    struct tpv_match_args match = {
        .count = t->count,
        .data = t->out,
        .tally = t->rig->tally,
        .pattern = { TPV_PATTERN_EXACT, TPV_BF16, TPV_SUM, team->size, team->rank, stream },
    };
    double seconds;

    if (tpv_pattern_fill(dev, &match.pattern, t->in, t->count, err) < 0 ||
        tpv_poison(dev, TPV_BF16, t->out, t->count, err) < 0 || rig_quiesce(t->rig, err) < 0 ||
        tpv_device_replay(dev, graph, err) < 0 || tpv_device_mark(dev, 0, err) < 0)
        return -1;
    for (int i = 0; i < REPLAYS; i++)
        if (tpv_device_replay(dev, graph, err) < 0)
            return -1;
    if (tpv_device_mark(dev, 1, err) < 0 || tpv_device_elapsed(dev, 0, 1, &seconds, err) < 0)
        return -1;
    *nanoseconds = (int64_t)(seconds * 1e9);
    match.pattern.owner = TPV_REDUCED;
    if (tpv_team_max(team, nanoseconds, 1, err) < 0 || tpv_match(dev, &match, err) < 0)
        return -1;
    return rig_settle(t->rig, err);
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* The call before the capture lets NCCL connect. */
static int measure(struct timing t, double *microseconds, struct tpv_error *err)
{
    int64_t times[TIMINGS] = { 0 };
    struct tpv_graph *graph = NULL;
    int rc = enqueue(&t, err) < 0 ? -1 : rig_capture(t.rig, record, &t, &graph, err);

    for (uint32_t i = 0; rc == 0 && i < TIMINGS; i++)
        rc = time_once(&t, graph, i, &times[i], err);
    tpv_device_free_graph(t.rig->dev, graph);
    qsort(times, TIMINGS, sizeof *times, compare);

    const int64_t median = times[TIMINGS / 2];
    *microseconds = round((double)median / (CALLS * REPLAYS)) / 1e3;
    return rc < 0 ? -1 : tpv_peer_unregister_all(t.rig->comm, err);
}

static void add_row(const struct bench *b, size_t bytes, const char *algorithm, double us,
                    double empty_us, double nccl_us)
{
    json_t *row = json_pack("{si sI sf ss sf}", "ranks", b->rig.ranks, "bytes", (json_int_t)bytes,
                            "us", us, "algorithm", algorithm, "empty_us", empty_us);

    if (nccl_us > 0)
        json_object_set_new(row, "nccl_us", json_real(nccl_us));
    json_array_append_new(b->rows, row);
    if (b->json)
        return;
    printf("%5d %9s  %-13s %9.2f %9.2f", b->rig.ranks, TPV_SIZE(bytes), algorithm, us, empty_us);
    printf(nccl_us > 0 ? " %9.2f\n" : "\n", nccl_us);
}

static int measure_sizes(const struct bench *b, struct timing t, struct tpv_comm *nccl,
                         struct tpv_error *err)
{
    double us, empty_us, nccl_us = 0;

    if (measure(t, &empty_us, err) < 0)
        return -1;
    for (int i = 0; i < b->sizes.count; i++) {
        t.count = b->sizes.values[i] / tpv_dtype_size(TPV_BF16);
        t.comm = nccl;
        if (nccl && measure(t, &nccl_us, err) < 0)
            return -1;
        t.comm = t.rig->comm;
        if (measure(t, &us, err) < 0)
            return -1;
        if (t.rig->team->rank == 0)
            add_row(b, b->sizes.values[i], tpv_peer_algorithm_name(tpv_peer_last(t.comm)), us,
                    empty_us, nccl_us);
    }
    return 0;
}

static int rank_body(struct rig *rig, void *bench, struct tpv_error *err)
{
    const struct bench *b = bench;
    struct timing t = { .rig = rig };
    struct tpv_comm *nccl = NULL;
    size_t largest = 0;

    for (int i = 0; i < b->sizes.count; i++)
        largest = TPV_MAX(largest, b->sizes.values[i]);
    tpv_peer_force(rig->comm, b->algorithm);
    if (rig_alloc(rig, largest, &t.in, err) < 0 || rig_alloc(rig, largest, &t.out, err) < 0 ||
        (b->gpus > 1 &&
         (tpv_comm_open(&tpv_transport_nccl, rig->team, rig->dev, NULL, &nccl, err) < 0 ||
          tpv_comm_connect(nccl, err) < 0)) ||
        measure_sizes(b, t, nccl, err) < 0)
        return -1;
    tpv_comm_close(nccl);
    return 0;
}

static bool add_value(struct list *list, const char *text, size_t most)
{
    char *end;
    const size_t value = strtoull(text, &end, 10);

    if (*end || value < 2 || value > most || list->count == MOST_VALUES)
        return false;
    list->values[list->count++] = value;
    return true;
}

static bool take_option(struct bench *b, int option, const char *value)
{
    switch (option) {
    case 'j':
        b->json = true;
        return true;
    case 'r':
        return add_value(&b->ranks, value, TPV_AR_MAX_RANKS);
    case 's':
        return add_value(&b->sizes, value, 16 * TPV_GIB);
    case 'b':
        b->rig.backend = strcmp(value, "host") == 0 ? TPV_BACKEND_HOST : TPV_BACKEND_CUDA;
        return b->rig.backend == TPV_BACKEND_HOST || strcmp(value, "cuda") == 0;
    case 'a':
        for (b->algorithm = 0; b->algorithm < TPV_AR_ALGORITHMS; b->algorithm++)
            if (strcmp(value, tpv_peer_algorithm_name(b->algorithm)) == 0)
                return true;
        return false;
    default:
        return false;
    }
}

static bool parse(struct bench *b, int argc, char **argv)
{
    static const struct option options[] = {
        { "json", no_argument, NULL, 'j' },
        { "ranks", required_argument, NULL, 'r' },
        { "bytes", required_argument, NULL, 's' },
        { "backend", required_argument, NULL, 'b' },
        { "algorithm", required_argument, NULL, 'a' },
        { 0 },
    };

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (!take_option(b, option, optarg))
            return false;
    if (b->ranks.count == 0)
        b->ranks = (struct list){ 3, { 2, 4, 8 } };
    if (b->sizes.count == 0)
        b->sizes = (struct list){
            5, { 4 * TPV_KIB, 64 * TPV_KIB, 512 * TPV_KIB, 8 * TPV_MIB, 32 * TPV_MIB }
        };
    return optind == argc;
}

static int run_grid(struct bench *b)
{
    struct tpv_device_list listed = { .gpu.name = "host back end" };
    struct tpv_error err;

    if (b->rig.backend == TPV_BACKEND_CUDA && tpv_cuda_list(0, &listed, &err) < 0) {
        fprintf(stderr, "bench/allreduce: %s. %s\n", err.message, err.remedy);
        return -1;
    }
    b->gpus = listed.count;
    if (!b->json)
        printf(
            "%s, %s; microseconds a call\nranks      size  algorithm        custom     empty%s\n",
            listed.gpu.name, b->gpus > 1 ? "a GPU for each rank" : "shared by all ranks",
            b->gpus > 1 ? "      NCCL" : "");
    for (int i = 0; i < b->ranks.count; i++) {
        b->rig.ranks = (int)b->ranks.values[i];
        if (b->gpus > 1 && b->rig.ranks > b->gpus)
            fprintf(stderr, "bench/allreduce: too few GPUs for %d ranks\n", b->rig.ranks);
        else if (rig_run(&b->rig, rank_body, b) < 0)
            return -1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct bench b = { .algorithm = TPV_AR_AUTOMATIC };

    if (!parse(&b, argc, argv)) {
        fputs(USAGE, stderr);
        return TPV_EXIT_USAGE;
    }
    rig_prepare_environment();
    b.rows = json_array();

    const int rc = run_grid(&b);
    if (rc == 0 && b.json) {
        json_dumpf(b.rows, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    json_decref(b.rows);
    return rc < 0;
}
