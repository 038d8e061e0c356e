/* Each group goes through these steps at its own pace:
 *
 *   1. without the job's settings, if it has any;
 *   2. with all paths off and the whole patience, which most faults survive;
 *   3. unchanged, with the whole patience, unless step 2 has confirmed the failure;
 *   4. with half of the changes that helped, again and again, until one is left.
 *
 * Wrong data first gets steps 1 and 2 in one retest, which is all that broken hardware needs. Only
 * wrong data does, since the changes together might cause a hang or an error of their own.
 *
 * All paths off is slow by nature, so where a group is only slow, each is turned off by itself. */
#include "leader/diagnose/workaround.h"

#include "common/base/text.h"
#include "leader/diagnose/changes.h"

#include <stdlib.h>
#include <string.h>

#define MOST_NAMED 4

struct inquiry {
    const struct tpv_group *group;
    struct tpv_workaround *out;
    enum {
        WITHOUT_BOTH,
        WITHOUT_SETTINGS,
        WITHOUT_PATHS,
        UNCHANGED,
        FIRST_HALF,
        SECOND_HALF,
        DONE
    } step;
    bool of_settings; /* the changes undo settings, and close no paths */
    struct tpv_changes changes, paths;
    int begin, end; /* those among them that are on trial, or have helped */
    bool helped;
    int unknowns;
    const char *environment[2 * TPV_MAX_CHANGES + 2];
};

static void name_changes(const struct inquiry *q)
{
    struct tpv_workaround *out = q->out;

    out->kind = q->of_settings ? TPV_WORKAROUND_SETTINGS : TPV_WORKAROUND_PATH;
    out->cause = q->changes.at[q->begin].cause;
    tpv_text_copy(out->setting, sizeof out->setting, q->of_settings ? "without " : "with ");
    for (int i = q->begin; i < q->end; i++) {
        const struct tpv_change *change = &q->changes.at[i];

        out->peer_access |= strcmp(change->text, TPV_NO_PEER_ACCESS) == 0;
        if (change->cause != out->cause)
            out->cause = TPV_ID_NONE;
        if (i - q->begin < MOST_NAMED)
            tpv_text_append(out->setting, sizeof out->setting, "%s%.*s", i > q->begin ? ", " : "",
                            (int)strcspn(change->text, q->of_settings ? "=" : ""), change->text);
    }
    if (q->end - q->begin > MOST_NAMED)
        tpv_text_append(out->setting, sizeof out->setting, " and %d more",
                        q->end - q->begin - MOST_NAMED);
}

static void turn_to_paths(const struct tpv_retests *retests, struct inquiry *q)
{
    q->changes = q->paths;
    q->step = WITHOUT_PATHS;
    q->of_settings = false;
    q->begin = 0;
    q->end = retests->judge ? 1 : q->changes.count;
}

static bool is_wrong_data(const struct tpv_group *group)
{
    return group->note && ((const struct tpv_symptom *)group->note)->kind == TPV_SYMPTOM_WRONG;
}

static void begin(const struct tpv_retests *retests, struct inquiry *q)
{
    q->step = UNCHANGED;
    if (tpv_catalog[retests->check].kind != TPV_COLLECTIVE)
        return; /* NCCL has no part in it */
    tpv_changes_undo_settings(retests, q->group, &q->changes);
    tpv_changes_close_paths(retests, q->group, &q->paths);
    q->step = is_wrong_data(q->group) ? WITHOUT_BOTH : WITHOUT_SETTINGS;
    q->of_settings = true;
    q->end = q->changes.count;
    if (!q->changes.count)
        turn_to_paths(retests, q);
}

static void set_environment(const struct tpv_retests *retests, struct inquiry *q)
{
    const int middle = (q->begin + q->end) / 2;
    const int begin = q->step == SECOND_HALF ? middle : q->begin;
    const int end = q->step == FIRST_HALF ? middle : q->step == UNCHANGED ? begin : q->end;
    int count = 0;

    q->environment[count++] = tpv_closer_look(retests);
    for (int i = begin; i < end; i++)
        q->environment[count++] = q->changes.at[i].text;
    for (int i = 0; q->step == WITHOUT_BOTH && i < q->paths.count; i++)
        q->environment[count++] = q->paths.at[i].text;
    q->environment[count] = NULL;
}

static void narrow(struct inquiry *q, int begin, int end)
{
    q->begin = begin;
    q->end = end;
    q->step = end - begin > 1 ? FIRST_HALF : DONE;
}

static void advance(const struct tpv_retests *retests, struct inquiry *q,
                    const struct tpv_group *run)
{
    const struct tpv_symptom *was = q->group->note, *is = run->note;
    const bool passed = run->result == TPV_GROUP_PASSED, failed = run->result == TPV_GROUP_FAILED;
    const int middle = (q->begin + q->end) / 2;

    if (q->step == WITHOUT_BOTH) {
        q->step = failed && is_wrong_data(run) ? DONE : WITHOUT_SETTINGS;
        q->out->kind = q->step == DONE ? TPV_WORKAROUND_NONE : TPV_WORKAROUND_UNTRIED;
        return;
    }

    /* A change may leave NCCL unable to run, but an unchanged group has to give a result. */
    if (!passed && !failed && q->unknowns++ == 0)
        return;
    if (q->step <= WITHOUT_PATHS && passed) {
        q->helped = true;
        q->step = UNCHANGED;
    } else if (q->step == WITHOUT_SETTINGS) {
        turn_to_paths(retests, q);
    } else if (q->step == WITHOUT_PATHS && q->end < q->changes.count) {
        q->begin = q->end++;
    } else if (q->step == WITHOUT_PATHS && !(failed && is->kind == was->kind)) {
        q->step = UNCHANGED;
    } else if (q->step == UNCHANGED && failed && q->helped) {
        narrow(q, q->begin, q->end);
    } else if (q->step <= UNCHANGED) {
        q->out->kind = failed   ? TPV_WORKAROUND_NONE
                       : passed ? TPV_WORKAROUND_UNREPEATED
                                : TPV_WORKAROUND_UNTRIED;
        q->helped = false;
        q->step = DONE;
    } else if (passed) {
        narrow(q, q->step == FIRST_HALF ? q->begin : middle,
               q->step == FIRST_HALF ? middle : q->end);
    } else {
        q->step = q->step == FIRST_HALF ? SECOND_HALF : DONE;
    }
}

static bool take_ranks(const struct tpv_group *group, bool *taken)
{
    for (int i = 0; i < group->size; i++)
        if (taken[group->ranks[i]])
            return false;
    for (int i = 0; i < group->size; i++)
        taken[group->ranks[i]] = true;
    return true;
}

void tpv_workarounds_find(struct tpv_retests *retests, const struct tpv_group *const *groups,
                          int count, struct tpv_workaround *out)
{
    struct tpv_pool pool = { 0 };
    struct inquiry *inquiries = tpv_pool_alloc(&pool, (size_t)count, sizeof *inquiries);
    struct tpv_group *runs = tpv_pool_alloc(&pool, (size_t)count, sizeof *runs);
    const char *const **environments = tpv_pool_alloc(&pool, (size_t)count, sizeof *environments);
    int *running = tpv_pool_alloc(&pool, (size_t)count, sizeof *running);
    bool *taken = tpv_pool_alloc(&pool, (size_t)retests->size, sizeof *taken);

    memset(out, 0, (size_t)count * sizeof *out);
    for (int i = 0; !pool.exhausted && i < count; i++) {
        inquiries[i] = (struct inquiry){ groups[i], &out[i] };
        begin(retests, &inquiries[i]);
    }
    for (bool going = !pool.exhausted; going;) {
        struct tpv_variation how = { environments };
        int planned = 0;

        memset(taken, 0, (size_t)retests->size * sizeof *taken);
        for (struct inquiry *q = inquiries; q < inquiries + count; q++) {
            if (q->step == DONE || !take_ranks(q->group, taken))
                continue;
            set_environment(retests, q);
            how.patient |=
                q->step == WITHOUT_BOTH || q->step == WITHOUT_PATHS || q->step == UNCHANGED;
            environments[planned] = q->environment;
            running[planned] = (int)(q - inquiries);
            runs[planned++] = (struct tpv_group){ q->group->ranks, q->group->size };
        }
        going = planned && tpv_retests_run(retests, runs, planned, &how);
        for (int i = 0; going && i < planned; i++)
            advance(retests, &inquiries[running[i]], &runs[i]);
    }
    for (int i = 0; !pool.exhausted && i < count; i++)
        if (inquiries[i].helped && inquiries[i].step > UNCHANGED)
            name_changes(&inquiries[i]);
    tpv_pool_free(&pool);
}
