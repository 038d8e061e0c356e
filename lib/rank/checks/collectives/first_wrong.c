/* Finds the smallest case that gives wrong data. */
#include "rank/checks/collectives/sweep.h"

/* Narrows a failing case down from its size toward one that passed, to a part in a thousand. */
static int bisect(struct tpv_sweep *s, struct tpv_sweep_case *failing, size_t passing,
                  struct tpv_error *err)
{
    const size_t unit = tpv_dtype_size(failing->type);

    while (passing > 0 && failing->bytes - passing > TPV_MAX(2 * unit, failing->bytes / 1024)) {
        struct tpv_sweep_case middle = *failing;
        struct tpv_sweep_measure measure = { 0 };

        middle.bytes = (passing + failing->bytes) / 2 / unit * unit;
        const int wrong = tpv_sweep_run_case(s, &middle, &measure, err) < 0
                              ? -1
                              : tpv_team_any(&s->run->team, measure.wrong > 0, err);
        if (wrong < 0)
            return -1;
        if (wrong)
            *failing = middle;
        else
            passing = middle.bytes;
    }
    return 0;
}

/* The first of the failing cases with the smallest size, or -1. */
static int smallest_wrong(const struct tpv_sweep *s, int first, int end)
{
    int found = -1;

    for (int i = first; i < end; i++)
        if (s->measures[i].wrong &&
            (found < 0 || s->grid.cases[i].bytes < s->grid.cases[found].bytes))
            found = i;
    return found;
}

/* Only its root sends a broadcast, so one that passes clears nobody. */
static bool wrong_everywhere(const struct tpv_sweep *s)
{
    unsigned kinds = 1U << TPV_BROADCAST;

    for (int i = 0; i < s->grid.count; i++)
        kinds |= s->measures[i].wrong ? 1U << s->grid.cases[i].kind : 0;
    return kinds == (2U << TPV_ALLTOALL) - 1;
}

int tpv_sweep_find_first_wrong(struct tpv_sweep *s, bool mixed_wrong, struct tpv_error *err)
{
    int found = smallest_wrong(s, s->grid.mixed, s->grid.count);
    size_t passing = 0;

    if (found > s->grid.mixed && s->grid.cases[found - 1].kind == s->grid.cases[found].kind)
        passing = s->grid.cases[found - 1].bytes;
    if (found < 0 && mixed_wrong) {
        if (tpv_sweep_run_range(s, 0, s->grid.mixed, err) < 0)
            return -1;
        found = smallest_wrong(s, 0, s->grid.mixed);
    }
    if (found < 0)
        return 0;

    struct tpv_sweep_case failing = s->grid.cases[found];
    const bool reduces = failing.kind == TPV_ALLREDUCE || failing.kind == TPV_REDUCESCATTER;
    if (bisect(s, &failing, passing, err) < 0)
        return -1;
    s->res->metrics.first_wrong = (struct tpv_first_wrong){
        .collective = tpv_op_key(failing.kind),
        .reduction = reduces ? tpv_reduction_name(failing.reduction) : "",
        .type = tpv_dtype_name(failing.type),
        .bytes = failing.bytes,
        .smaller_pass = passing > 0,
        .everywhere = wrong_everywhere(s),
    };
    return 0;
}
