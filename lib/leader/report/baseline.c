/* --baseline: each rate against the same GPU's or link's in an earlier report. */
#include "leader/report/files.h"

#include "common/base/text.h"
#include "leader/report/view.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BYTES (256 * TPV_MIB)
#define MAX_FINDINGS 16
#define LARGEST_SIZES 3
#define LONG_MESSAGE (16 * TPV_MIB)

/* The share of its old value that a rate may fall to. Where ranks share a GPU or run on CPUs, the
 * scheduler alone moves rates several times over. */
#define STEADY_FLOOR 0.85
#define NOISY_FLOOR 0.2

#define LOAD_REMEDY "Give --baseline a file that --report wrote."
#define DROP_REMEDY                                                                                \
    "Run again on an idle node. If the drop stays, have the part examined, or save a new "         \
    "baseline if the change was meant."

static int parse_file(FILE *in, const char *path, json_t **out, struct tpv_error *err)
{
    struct stat info;
    json_error_t why;
    char mark[3];

    if (fstat(fileno(in), &info) < 0 || !S_ISREG(info.st_mode) || info.st_size > (off_t)MAX_BYTES)
        return tpv_fail(err, TPV_WARN, LOAD_REMEDY,
                        "the baseline %.400s is not a file of at most %s", path,
                        TPV_SIZE(MAX_BYTES));
    if (fread(mark, 1, sizeof mark, in) != sizeof mark || memcmp(mark, "\xef\xbb\xbf", 3) != 0)
        rewind(in);
    *out = json_loadf(in, 0, &why);
    if (!*out)
        return tpv_fail(err, TPV_WARN, LOAD_REMEDY, "the baseline %.400s:%d is not JSON: %s", path,
                        why.line, why.text);
    if (tpv_json_get_int(*out, "schema") >= 1 && json_is_array(json_object_get(*out, "ranks")))
        return 0;
    json_decref(*out);
    *out = NULL;
    return tpv_fail(err, TPV_WARN, LOAD_REMEDY, "the baseline %.400s is not a report", path);
}

int tpv_baseline_load(const char *path, json_t **out, struct tpv_error *err)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    FILE *in = fd < 0 ? NULL : fdopen(fd, "r");

    *out = NULL;
    if (!in) {
        tpv_error_set(err, TPV_WARN, LOAD_REMEDY, "cannot read the baseline %.400s: %s", path,
                      strerror(errno));
        if (fd >= 0)
            close(fd);
        return -1;
    }

    const int status = parse_file(in, path, out, err);
    fclose(in);
    return status;
}

struct comparison {
    struct tpv_report *report;
    const json_t *baseline;
    json_t *old; /* {key: value}, with an entry for each rank too */
    bool noisy;
    int known_ranks, compared, dropped;
};

struct key {
    char text[512];
};

/* Rank numbers differ between jobs, so they name only what has no GPU. */
static void append_identity(struct key *key, const json_t *report, json_int_t number)
{
    const json_t *rank = tpv_view_rank(report, number);
    const char *uuid = tpv_json_get_text(json_object_get(rank, "gpu"), "uuid");

    if (*uuid)
        tpv_text_append(key->text, sizeof key->text, "|%s", uuid);
    else
        tpv_text_append(key->text, sizeof key->text, "|%s/%" JSON_INTEGER_FORMAT,
                        tpv_json_get_text(rank, "node"), number);
}

static struct key key_of(const json_t *report, const char *name, const int *ranks, int count)
{
    struct key key;

    tpv_text_copy(key.text, sizeof key.text, name);
    for (int i = 0; i < count; i++)
        append_identity(&key, report, ranks[i]);
    return key;
}

typedef void visitor(struct comparison *c, const char *name, const int *ranks, int count,
                     double value);

static void visit_rates(struct comparison *c, const json_t *report, visitor *visit)
{
    json_t *item, *value;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(report, "ranks"), i, item)
        json_object_foreach (json_object_get(item, "rates"), name, value)
            visit(c, name, (const int[]){ (int)i }, 1, json_number_value(value));

    /* The quick level times links with shorter messages, which are slower. */
    if (tpv_view_is(c->baseline, "level", "quick") !=
        tpv_view_is(c->report->json, "level", "quick"))
        return;
    json_array_foreach (json_object_get(report, "links"), i, item) {
        const int ends[] = { (int)tpv_json_get_int(item, "from"),
                             (int)tpv_json_get_int(item, "to") };

        if (ends[0] != ends[1])
            visit(c, tpv_json_get_text(item, "name"), ends, 2, tpv_json_get_number(item, "value"));
    }
}

/* Ranks that share a GPU each give its rate, and none has dropped unless below the least. */
static void remember(struct comparison *c, const char *name, const int *ranks, int count,
                     double value)
{
    const struct key key = key_of(c->baseline, name, ranks, count);
    const double least = tpv_json_get_number(c->old, key.text);

    if (value > 0 && (least <= 0 || value < least))
        json_object_set_new(c->old, key.text, json_real(value));
}

static bool has_dropped(const struct comparison *c, double old, double value)
{
    return value < old * (c->noisy ? NOISY_FLOOR : STEADY_FLOOR);
}

static void warn(struct comparison *c, const char *what, const int *ranks, int count, double old,
                 double value)
{
    const struct tpv_finding finding = {
        .check = "baseline",
        .verdict = TPV_WARN,
        .ranks = ranks,
        .nranks = count,
        .remedy = DROP_REMEDY,
    };

    if (c->dropped++ < MAX_FINDINGS)
        tpv_report_add(c->report, &finding,
                       "%s fell by %.0f%% since the baseline, from %.4g to %.4g", what,
                       100 * (1 - value / old), old, value);
}

static void compare_rate(struct comparison *c, const char *name, const int *ranks, int count,
                         double value)
{
    const double old =
        tpv_json_get_number(c->old, key_of(c->report->json, name, ranks, count).text);
    char what[512];

    if (old <= 0 || value <= 0)
        return;
    c->compared++;
    if (!has_dropped(c, old, value))
        return;
    snprintf(what, sizeof what, "%s%s%s: %s", TPV_RANK(c->report, ranks[0]),
             count > 1 ? " to " : "", count > 1 ? TPV_RANK(c->report, ranks[1]) : "", name);
    warn(c, what, ranks, count, old, value);
}

/* The baseline's least bus bandwidth for the row's collective and size, or 0. */
static double old_bandwidth(const json_t *baseline, const json_t *row)
{
    const json_t *other;
    double least = INFINITY;
    size_t i;

    json_array_foreach (tpv_view_sizes(baseline), i, other)
        if (tpv_view_is(other, "collective", tpv_json_get_text(row, "collective")) &&
            tpv_json_get_int(other, "bytes") == tpv_json_get_int(row, "bytes"))
            least = fmin(least, tpv_json_get_number(other, "busbw_gbps"));
    return isfinite(least) ? least : 0;
}

/* A short message is timed only roughly, so its drop counts where the next smaller show it too. */
static void compare_allreduce(struct comparison *c)
{
    const json_t *sizes = tpv_view_sizes(c->report->json), *largest = NULL;
    double old = 0;
    int seen = 0, lower = 0;
    char what[80];

    for (size_t i = json_array_size(sizes); i-- > 0 && seen < LARGEST_SIZES;) {
        const json_t *row = json_array_get(sizes, i);
        const double before = old_bandwidth(c->baseline, row);

        if (before <= 0 || !tpv_view_is(row, "collective", "allreduce"))
            continue;
        lower += has_dropped(c, before, tpv_json_get_number(row, "busbw_gbps"));
        if (!seen++) {
            largest = row;
            old = before;
        }
        if (!c->noisy && (size_t)tpv_json_get_int(row, "bytes") >= LONG_MESSAGE)
            break;
    }
    c->compared += seen > 0;
    if (!seen || lower < seen)
        return;
    snprintf(what, sizeof what, "the bus bandwidth (GB/s) of an all-reduce of %s",
             TPV_SIZE((size_t)tpv_json_get_int(largest, "bytes")));
    warn(c, what, NULL, 0, old, tpv_json_get_number(largest, "busbw_gbps"));
}

static int count_ranks(const json_t *report)
{
    return (int)json_array_size(json_object_get(report, "ranks"));
}

/* Why the two reports cannot be compared, or NULL. */
static const char *match_ranks(struct comparison *c)
{
    const json_t *json = c->report->json;

    for (int rank = 0; rank < count_ranks(c->baseline); rank++)
        remember(c, "", &rank, 1, 1);
    for (int rank = 0; rank < count_ranks(json); rank++)
        c->known_ranks += json_object_get(c->old, key_of(json, "", &rank, 1).text) != NULL;
    if (!tpv_view_is(c->baseline, "backend", tpv_json_get_text(json, "backend")))
        return "is of another back end";
    if (!c->known_ranks)
        return "holds none of this run's GPUs";
    if (tpv_view_flag(json, "shared") != tpv_view_flag(c->baseline, "shared"))
        return "differs from this run in whether ranks share a GPU";
    return NULL;
}

void tpv_baseline_compare(struct tpv_report *report, const json_t *baseline)
{
    const json_t *json = report->json;
    const bool noisy = tpv_view_flag(json, "shared") || tpv_view_is(json, "backend", "host");
    struct comparison c = { report, baseline, json_object(), noisy };
    const struct tpv_finding unusable = {
        .check = "baseline",
        .verdict = TPV_WARN,
        .remedy = "Save a baseline from the same GPUs and options with --report.",
    };
    const char *mismatch = match_ranks(&c);

    if (mismatch) {
        /* A run that found no GPU has said so already. */
        if (tpv_report_gravest(report) <= TPV_WARN)
            tpv_report_add(report, &unusable, "the baseline %s, so nothing was compared", mismatch);
    } else {
        visit_rates(&c, baseline, remember);
        visit_rates(&c, json, compare_rate);
        if (c.known_ranks == count_ranks(json) && c.known_ranks == count_ranks(baseline))
            compare_allreduce(&c);
    }
    json_object_set_new(report->json, "baseline",
                        json_pack("{sisi}", "compared", c.compared, "dropped", c.dropped));
    json_decref(c.old);
}
