#include "rank/checks/device/sm_test.h"

#include "common/base/text.h"
#include "rank/checks/device/sm_answers.h"

#include <stdlib.h>

/* An SM's id may exceed the count of SMs, but is far below this. */
#define MOST_SMS 1024
#define NAMED_SMS 8

static const char *const gives[] = {
#define UNIT(symbol, name, what) what,
#include "common/catalog/units.def"
#undef UNIT
};

_Static_assert((int)TPV_SM_UNITS == (int)TPV_DRILL_UNITS, "both come from units.def");

static const struct tpv_kernel kernel = { "stress", "tpv_sm_test", sizeof(struct tpv_sm_args),
                                          tpv_sm_test_on_host };

struct sm_run {
    struct tpv_sm_problem problems[TPV_SM_PRODUCTS];
    uint64_t seed, answers[TPV_SM_FIRST_VOTED];
    size_t blocks;
    struct tpv_sm_record records[];
};

/* What one unit's results show. */
struct dissent {
    enum { NONE, SOME, ALL_ALIKE, NO_MAJORITY } kind;
    int count;
    bool sms[MOST_SMS];
};

/* The records start as zeros, so a block that never ran has no units. */
static int launch(struct tpv_run *run, struct sm_run *s, struct tpv_error *err)
{
    const size_t bytes = s->blocks * sizeof s->records[0];
    const struct tpv_grid grid = { .blocks = (unsigned)s->blocks, .threads = TPV_SM_THREADS };
    const struct tpv_sm_args healthy = { s->problems, .seed = s->seed };
    void *problems = NULL;
    void *records = NULL;

    if (tpv_scratch(run, sizeof s->problems, &problems, err) < 0 ||
        tpv_scratch(run, bytes, &records, err) < 0)
        return -1;

    struct tpv_sm_args args = { problems, records, grid.blocks, (uint32_t)run->dev->sm_count,
                                s->seed };
    memcpy(args.drilled, run->dev->weak_sms, sizeof args.drilled);
    if (tpv_device_write(run->dev, problems, s->problems, sizeof s->problems, err) < 0 ||
        tpv_device_set(run->dev, records, 0, bytes, err) < 0 ||
        tpv_device_launch(run->dev, &kernel, grid, &args, err) < 0)
        return -1;
    for (int unit = 0; unit < TPV_SM_FIRST_VOTED; unit++)
        s->answers[unit] = tpv_sm_answer(&healthy, unit, 0);
    return tpv_device_read(run->dev, s->records, records, bytes, err);
}

static void count_reached(const struct sm_run *s, struct tpv_sm_outcome *out)
{
    bool seen[MOST_SMS] = { false };

    for (size_t i = 0; i < s->blocks; i++) {
        const struct tpv_sm_record *record = &s->records[i];

        if (record->units == 0)
            continue;
        out->reached += !seen[record->sm % MOST_SMS];
        out->units |= record->units & ((1U << TPV_SM_UNITS) - 1);
        seen[record->sm % MOST_SMS] = true;
    }
}

#define FOR_RECORD(r, s)                                                                           \
    for (const struct tpv_sm_record *r = (s)->records; r < (s)->records + (s)->blocks; r++)        \
        if (r->units)

/* Boyer and Moore's count, which finds a digest that most blocks gave if there is one. */
static uint64_t leading_digest(const struct sm_run *s, int unit)
{
    uint64_t leader = 0;
    int lead = 0;

    FOR_RECORD(r, s)
    {
        leader = lead ? leader : r->digests[unit];
        lead += r->digests[unit] == leader ? 1 : -1;
    }
    return leader;
}

static void find_dissent(const struct sm_run *s, int unit, int reached, struct dissent *out)
{
    const uint64_t leader = leading_digest(s, unit);
    const uint64_t right = unit < TPV_SM_FIRST_VOTED ? s->answers[unit] : leader;
    bool unanimous = true;

    memset(out, 0, sizeof *out);
    FOR_RECORD(r, s)
    {
        unanimous &= r->digests[unit] == leader;
        if (r->digests[unit] != right && !out->sms[r->sm % MOST_SMS]) {
            out->sms[r->sm % MOST_SMS] = true;
            out->count++;
        }
    }
    if (out->count > 0 && unanimous)
        out->kind = ALL_ALIKE;
    else if (out->count > 0)
        out->kind = unit >= TPV_SM_FIRST_VOTED && 2 * out->count >= reached ? NO_MAJORITY : SOME;
}

/* "SM 7 computes", or "SMs 7, 9 and 30 more compute". */
static void name_sms(const bool *faulty, int count, char *text, size_t size)
{
    int named = 0;

    tpv_text_copy(text, size, count == 1 ? "SM" : "SMs");
    for (int sm = 0; sm < MOST_SMS && named < NAMED_SMS; sm++)
        if (faulty[sm])
            tpv_text_append(text, size, "%s %d", named++ ? "," : "", sm);
    if (count > named)
        tpv_text_append(text, size, " and %d more", count - named);
    tpv_text_append(text, size, count == 1 ? " computes" : " compute");
}

/* Faulty SMs disagree with the others. Where all give one wrong answer, they did as they were
 * told, and the driver's compiler or the operands' way to the GPU is as likely at fault. */
static void report(const struct dissent *d, const char *what, struct tpv_result *res)
{
    struct tpv_finding finding = {
        TPV_ID_WRONG_DATA, TPV_FAIL,
        "Run the check on another GPU with this driver: if it fails there too, the software is at "
        "fault.",
        .evidence = { TPV_FIGURE("wrong_sms", d->count) }
    };
    char names[128];

    name_sms(d->sms, d->count, names, sizeof names);
    if (d->kind == ALL_ALIKE) {
        tpv_result_add(res, &finding, "every SM gives the same wrong %s", what);
    } else if (d->kind == NO_MAJORITY) {
        tpv_result_add(res, &finding, "no majority of the SMs agrees on a %s", what);
    } else {
        finding.verdict = TPV_HARDWARE;
        finding.remedy =
            "Take the GPU out of service and replace it: ECC cannot see wrong arithmetic.";
        tpv_result_add(res, &finding, "%s a wrong %s", names, what);
    }
}

/* Units in which the same SMs are wrong make one finding. Returns whether there is any. */
static bool judge(const struct sm_run *s, const struct tpv_sm_outcome *outcome,
                  struct tpv_result *res)
{
    struct dissent dissents[TPV_SM_UNITS] = { { NONE } };
    bool any = false;

    for (int unit = 0; unit < TPV_SM_UNITS; unit++)
        if (outcome->units >> unit & 1)
            find_dissent(s, unit, outcome->reached, &dissents[unit]);
    for (int unit = 0; unit < TPV_SM_UNITS; unit++) {
        const struct dissent *d = &dissents[unit];
        char what[512];

        if (d->kind == NONE)
            continue;
        tpv_text_copy(what, sizeof what, gives[unit]);
        for (int other = unit + 1; other < TPV_SM_UNITS; other++)
            if (dissents[other].kind == d->kind &&
                !memcmp(dissents[other].sms, d->sms, sizeof d->sms)) {
                tpv_text_append(what, sizeof what, ", %s", gives[other]);
                dissents[other].kind = NONE;
            }
        report(d, what, res);
        any = true;
    }
    return any;
}

size_t tpv_sm_test_scratch(const struct tpv_run *run)
{
    return tpv_round_up(sizeof(struct tpv_sm_problem) * TPV_SM_PRODUCTS, 256) +
           sizeof(struct tpv_sm_record) * TPV_SM_MOST_WAVES * (size_t)run->dev->sm_count;
}

int tpv_sm_test(struct tpv_run *run, uint64_t seed, int waves, struct tpv_sm_outcome *out,
                struct tpv_result *res, struct tpv_error *err)
{
    const size_t blocks = (size_t)waves * (size_t)run->dev->sm_count;
    const size_t mark = tpv_scratch_mark(run);
    struct sm_run *s = malloc(sizeof *s + blocks * sizeof s->records[0]);

    *out = (struct tpv_sm_outcome){ 0 };
    if (!s)
        return tpv_fail_memory(err);
    s->blocks = blocks;
    s->seed = seed;
    for (int unit = 0; unit < TPV_SM_PRODUCTS; unit++)
        tpv_sm_draw_problem(&s->problems[unit], unit, seed);

    const int status = launch(run, s, err);

    if (status == 0) {
        count_reached(s, out);
        out->wrong = judge(s, out, res);
    }
    tpv_scratch_rewind(run, mark);
    free(s);
    return status;
}
