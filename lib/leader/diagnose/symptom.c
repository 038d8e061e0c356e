#include "leader/diagnose/symptom.h"

#include "common/base/text.h"
#include "common/model/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_lost(const struct tpv_outcome *outcome)
{
    return outcome->state >= TPV_RANK_DIED;
}

static bool has_error(const struct tpv_outcome *outcome)
{
    return outcome->state == TPV_RANK_ERROR;
}

static bool knows_cause(const struct tpv_outcome *outcome)
{
    return has_error(outcome) && outcome->error.verdict != TPV_FAIL;
}

static bool has_dead_path(const struct tpv_outcome *outcome)
{
    return has_error(outcome) && outcome->error.id == TPV_ID_DEAD_PATH;
}

static const struct tpv_outcome *earliest(const struct tpv_trial *trial,
                                          bool (*matches)(const struct tpv_outcome *))
{
    const struct tpv_outcome *found = NULL;

    for (const struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++)
        if (matches(o) && (!found || o->at < found->at))
            found = o;
    return found;
}

static int checks_done(const struct tpv_outcome *outcome)
{
    int count = 0;

    for (int check = 0; check < TPV_CHECK_COUNT; check++)
        count += outcome->results[check] != NULL;
    return count;
}

/* Ranks run the same checks in the same order, so this orders them by how far they got. */
static int compare_progress(const struct tpv_outcome *a, const struct tpv_outcome *b)
{
    if (a->meeting != b->meeting)
        return a->meeting - b->meeting;
    if (a->collectives != b->collectives)
        return a->collectives < b->collectives ? -1 : 1;
    return checks_done(a) - checks_done(b);
}

/* The running rank that got least far (-1) or farthest (1). */
static const struct tpv_outcome *extreme(const struct tpv_trial *trial, int sign)
{
    const struct tpv_outcome *found = NULL;

    for (const struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++)
        if (o->state == TPV_RANK_RUNNING && (!found || sign * compare_progress(o, found) > 0))
            found = o;
    return found ? found : trial->outcomes;
}

const struct tpv_outcome *tpv_least_advanced(const struct tpv_trial *trial)
{
    return extreme(trial, -1);
}

int tpv_list_laggards(const struct tpv_trial *trial, int *out)
{
    const struct tpv_outcome *last = tpv_least_advanced(trial);
    const bool hung = trial->ending != TPV_ENDING_BROKEN, lost = earliest(trial, is_lost);
    int count = 0;

    for (int i = 0; i < trial->size; i++) {
        const struct tpv_outcome *o = &trial->outcomes[i];

        if (hung ? o->state == TPV_RANK_RUNNING && compare_progress(o, last) == 0
                 : (lost ? is_lost(o) : has_error(o)))
            out[count++] = trial->ranks[i];
    }
    return count;
}

bool tpv_is_stuck_in_driver(const struct tpv_outcome *outcome)
{
    const int check = outcome->check;
    const bool in_call = outcome->call_kind != TPV_CALL_OTHER;

    if (outcome->state != TPV_RANK_RUNNING || (outcome->meeting && !in_call))
        return false;
    if (check < 0 || tpv_catalog[check].kind == TPV_PASSIVE)
        return true;
    return in_call && (tpv_catalog[check].kind == TPV_DEVICE || !outcome->step[0] ||
                       outcome->call_kind == TPV_CALL_CONTEXT);
}

struct tpv_symptom_text tpv_whereabouts(const struct tpv_outcome *outcome)
{
    const bool step = outcome->step[0], call = outcome->call[0];
    struct tpv_symptom_text out;

    snprintf(out.text, sizeof out.text, "in %s",
             outcome->check >= 0 ? tpv_catalog[outcome->check].name : "start-up");
    if (step || call)
        tpv_text_append(out.text, sizeof out.text, " (%s%s%s)", outcome->step,
                        step && call ? ", " : "", outcome->call);
    return out;
}

static struct tpv_symptom symptom_at(enum tpv_symptom_kind kind, const struct tpv_outcome *outcome,
                                     const char *detail)
{
    struct tpv_symptom symptom = { kind, outcome->error.id, outcome->check };

    tpv_text_copy(symptom.detail, sizeof symptom.detail, detail);
    return symptom;
}

/* Any rank's latest warning; or else how far NCCL got. */
static void quote_nccl(const struct tpv_trial *trial, const struct tpv_outcome *laggard,
                       struct tpv_symptom *symptom)
{
    for (const struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++) {
        if (o->nccl && o->nccl->nwarnings > TPV_MAX(o->nccl->nharmless, 0)) {
            tpv_text_append(symptom->detail, sizeof symptom->detail, ", and NCCL had warned \"%s\"",
                            o->nccl->warnings[o->nccl->nwarnings - 1]);
            return;
        }
    }
    if (laggard->nccl)
        tpv_text_append(symptom->detail, sizeof symptom->detail, ", and NCCL had last said \"%s\"",
                        laggard->nccl->last_words);
}

/* Until its first collective, it is the host that a rank of such a check waits for. */
static bool is_starting(const struct tpv_outcome *outcome)
{
    const bool collective =
        outcome->check >= 0 && tpv_catalog[outcome->check].kind == TPV_COLLECTIVE;

    return outcome->state == TPV_RANK_RUNNING &&
           (outcome->starting || (collective && !outcome->collectives));
}

static bool is_struck_from_outside(const struct tpv_outcome *outcome)
{
    return outcome->from_outside;
}

struct tpv_symptom tpv_symptom_of_ending(const struct tpv_trial *trial)
{
    const struct tpv_outcome *lost = earliest(trial, is_lost), *error = earliest(trial, has_error);

    if (trial->ending == TPV_ENDING_HUNG) {
        const struct tpv_outcome *ahead = extreme(trial, 1);
        struct tpv_symptom symptom =
            symptom_at(TPV_SYMPTOM_HUNG, tpv_least_advanced(trial), "waiting ");

        tpv_text_append(symptom.detail, sizeof symptom.detail, "%s", tpv_whereabouts(ahead).text);
        symptom.evidence[0] = (struct tpv_figure){ "trial_seconds", trial->seconds };
        symptom.starting = earliest(trial, is_starting);
        symptom.from_outside = earliest(trial, is_struck_from_outside);
        quote_nccl(trial, tpv_least_advanced(trial), &symptom);
        return symptom;
    }
    if (trial->ending == TPV_ENDING_BROKEN && lost) {
        const struct tpv_outcome *struck = earliest(trial, is_struck_from_outside);
        const struct tpv_outcome *first = struck && is_lost(struck) ? struck : lost;
        struct tpv_symptom symptom = symptom_at(TPV_SYMPTOM_LOST, first, first->error.message);

        symptom.from_outside = struck;
        return symptom;
    }

    /* Beside an error with a known cause, the others are its echoes. */
    if (trial->ending == TPV_ENDING_BROKEN && error && !earliest(trial, knows_cause)) {
        const struct tpv_outcome *dead_path = earliest(trial, has_dead_path);
        const struct tpv_outcome *first = dead_path ? dead_path : error;
        struct tpv_symptom symptom = symptom_at(TPV_SYMPTOM_ERROR, first, first->error.message);

        symptom.from_outside = earliest(trial, is_struck_from_outside);
        return symptom;
    }
    return (struct tpv_symptom){ TPV_SYMPTOM_NONE, .check = -1 };
}

static bool find_wrong(const struct tpv_trial *trial, int check, struct tpv_symptom *out)
{
    for (int i = 0; i < trial->size; i++) {
        const struct tpv_result *result = trial->outcomes[i].results[check];

        if (!result || !result->wrong)
            continue;

        const struct tpv_first_wrong *first = &result->metrics.first_wrong;
        *out = (struct tpv_symptom){ TPV_SYMPTOM_WRONG, .check = check,
                                     .evidence = { TPV_FIGURE("wrong_cases", result->wrong) } };
        if (!first->collective) {
            tpv_text_copy(out->detail, sizeof out->detail, result->symptom);
            return true;
        }
        out->from = first->smaller_pass ? first->bytes : 0;
        out->selective = !first->everywhere;
        out->evidence[1] = (struct tpv_figure)TPV_FIGURE("first_wrong_bytes", first->bytes);
        snprintf(out->detail, sizeof out->detail, "first in %s%s%s of %s at %s%s",
                 first->collective, *first->reduction ? " " : "", first->reduction, first->type,
                 TPV_SIZE(first->bytes), out->selective ? "; some collectives are right" : "");
        return true;
    }
    return false;
}

struct tpv_symptom tpv_symptom_of_data(const struct tpv_trial *trial)
{
    struct tpv_symptom symptom = { TPV_SYMPTOM_NONE, .check = -1 };

    /* It tells the most, and is the cheapest to repeat. */
    bool found = find_wrong(trial, tpv_catalog_with_role(TPV_PROBES_ANY_GROUP), &symptom);

    for (int check = 0; !found && check < TPV_CHECK_COUNT; check++)
        found = (trial->checks & TPV_CHECK_BIT(check)) && find_wrong(trial, check, &symptom);
    return symptom;
}

enum tpv_id tpv_traced_id(const struct tpv_symptom *symptom)
{
    if (symptom->kind == TPV_SYMPTOM_WRONG)
        return TPV_ID_WRONG_DATA;
    return symptom->kind == TPV_SYMPTOM_SLOW ? TPV_ID_STRAGGLER : TPV_ID_TRACED_FAILURE;
}

enum tpv_id tpv_untraced_id(const struct tpv_symptom *symptom)
{
    static const enum tpv_id ids[] = {
        [TPV_SYMPTOM_NONE] = TPV_ID_UNFINISHED, [TPV_SYMPTOM_WRONG] = TPV_ID_WRONG_DATA_ONCE,
        [TPV_SYMPTOM_HUNG] = TPV_ID_HANG,       [TPV_SYMPTOM_LOST] = TPV_ID_RANK_LOST,
        [TPV_SYMPTOM_SLOW] = TPV_ID_STRAGGLER,
    };

    if (symptom->starting)
        return TPV_ID_SLOW_START;
    return symptom->kind == TPV_SYMPTOM_ERROR ? symptom->error : ids[symptom->kind];
}

struct tpv_symptom_text tpv_symptom_particulars(const struct tpv_symptom *symptom)
{
    struct tpv_symptom_text out = { "" };

    if (symptom->from)
        tpv_text_append(out.text, sizeof out.text, ", from %s up", TPV_SIZE(symptom->from));
    tpv_text_append(out.text, sizeof out.text, " (%s)", symptom->detail);
    return out;
}

void tpv_symptom_tell(const struct tpv_symptom *symptom, const struct tpv_trial *trial,
                      const struct tpv_report *report, char *out, size_t size)
{
    int *ranks = calloc((size_t)trial->size, sizeof *ranks);
    const int count = ranks ? tpv_list_laggards(trial, ranks) : 0;
    const struct tpv_name who = tpv_name_ranks(report, (struct tpv_ranks){ ranks, count });

    free(ranks);
    if (symptom->kind == TPV_SYMPTOM_WRONG)
        snprintf(out, size, "%s gave wrong data%s", tpv_catalog_name(symptom->check),
                 tpv_symptom_particulars(symptom).text);
    else if (symptom->starting)
        snprintf(out, size, "the start had not ended after %.0f s, with ranks %s", trial->seconds,
                 symptom->detail);
    else if (symptom->kind == TPV_SYMPTOM_HUNG && count == trial->size)
        snprintf(out, size, "the run hung with every rank %s", symptom->detail);
    else if (symptom->kind == TPV_SYMPTOM_HUNG)
        snprintf(out, size, "the run hung: %s never arrived, and the rest were %s", who.text,
                 symptom->detail);
    else
        snprintf(out, size, "%s %s in %s: %s", who.text,
                 symptom->kind == TPV_SYMPTOM_LOST ? "dropped out" : "failed",
                 symptom->check < 0 ? "start-up" : tpv_catalog_name(symptom->check),
                 symptom->detail);
}
