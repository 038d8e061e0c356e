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

static const struct tpv_outcome *earliest(const struct tpv_trial *trial,
                                          bool (*matches)(const struct tpv_outcome *))
{
    const struct tpv_outcome *found = NULL;

    for (const struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++)
        if (matches(o) && (!found || o->at < found->at))
            found = o;
    return found;
}

/* Ranks run the same checks in the same order, so this orders them by how far they got. */
static int compare_progress(const struct tpv_outcome *a, const struct tpv_outcome *b)
{
    if (a->meeting != b->meeting)
        return a->meeting - b->meeting;
    if (a->collectives != b->collectives)
        return a->collectives < b->collectives ? -1 : 1;
    return (int)json_object_size(a->records) - (int)json_object_size(b->records);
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

bool tpv_is_in_driver_call(const struct tpv_outcome *outcome)
{
    return (strncmp(outcome->call, "cu", 2) == 0 && strncmp(outcome->call, "cublas", 6) != 0) ||
           strncmp(outcome->call, "nvml", 4) == 0;
}

bool tpv_is_stuck_in_driver(const struct tpv_outcome *outcome)
{
    const int check = tpv_catalog_find(outcome->check);
    const bool in_call = strncmp(outcome->call, "cu", 2) == 0 || strstr(outcome->call, "nvml");

    if (outcome->state != TPV_RANK_RUNNING || (outcome->meeting && !in_call))
        return false;
    if (check < 0 || tpv_catalog[check].kind == TPV_PASSIVE)
        return true;
    return in_call && (tpv_catalog[check].kind == TPV_DEVICE || !outcome->step[0] ||
                       strstr(outcome->call, "Ctx"));
}

struct tpv_symptom_text tpv_whereabouts(const struct tpv_outcome *outcome)
{
    const bool step = outcome->step[0], call = outcome->call[0];
    struct tpv_symptom_text out;

    snprintf(out.text, sizeof out.text, "in %s", outcome->check[0] ? outcome->check : "start-up");
    if (step || call)
        tpv_text_append(out.text, sizeof out.text, " (%s%s%s)", outcome->step,
                        step && call ? ", " : "", outcome->call);
    return out;
}

static struct tpv_symptom symptom_at(enum tpv_symptom_kind kind, const struct tpv_outcome *outcome,
                                     const char *detail)
{
    struct tpv_symptom symptom = { kind, .check = tpv_catalog_find(outcome->check) };

    tpv_text_copy(symptom.detail, sizeof symptom.detail, detail);
    return symptom;
}

struct tpv_symptom tpv_symptom_of_ending(const struct tpv_trial *trial)
{
    const struct tpv_outcome *lost = earliest(trial, is_lost), *error = earliest(trial, has_error);

    if (trial->ending == TPV_ENDING_HUNG) {
        const struct tpv_outcome *ahead = extreme(trial, 1);
        struct tpv_symptom symptom =
            symptom_at(TPV_SYMPTOM_HUNG, tpv_least_advanced(trial), "waiting ");

        tpv_text_append(symptom.detail, sizeof symptom.detail, "%s", tpv_whereabouts(ahead).text);
        return symptom;
    }
    if (trial->ending == TPV_ENDING_BROKEN && lost)
        return symptom_at(TPV_SYMPTOM_LOST, lost, lost->error.message);

    /* Beside an error with a known cause, the others are its echoes. */
    if (trial->ending == TPV_ENDING_BROKEN && error && !earliest(trial, knows_cause))
        return symptom_at(TPV_SYMPTOM_ERROR, error, error->error.message);
    return (struct tpv_symptom){ TPV_SYMPTOM_NONE, .check = -1 };
}

static struct tpv_symptom symptom_in_record(int check, const json_t *record)
{
    const json_t *first = json_object_get(json_object_get(record, "extra"), "first_wrong");
    const char *reduction = tpv_json_get_text(first, "operator");
    const size_t bytes = (size_t)tpv_json_get_int(first, "bytes");
    struct tpv_symptom symptom = { TPV_SYMPTOM_WRONG, .check = check };

    if (!first) {
        tpv_text_copy(symptom.detail, sizeof symptom.detail, tpv_json_get_text(record, "symptom"));
        return symptom;
    }
    symptom.from = json_is_true(json_object_get(first, "smaller_pass")) ? bytes : 0;
    symptom.selective = !json_is_true(json_object_get(first, "everywhere"));
    snprintf(symptom.detail, sizeof symptom.detail, "first in %s%s%s of %s at %s%s",
             tpv_json_get_text(first, "collective"), reduction[0] ? " " : "", reduction,
             tpv_json_get_text(first, "type"), TPV_SIZE(bytes),
             symptom.selective ? "; some collectives are right" : "");
    return symptom;
}

static bool find_wrong(const struct tpv_trial *trial, int check, struct tpv_symptom *out)
{
    for (int i = 0; check >= 0 && i < trial->size; i++) {
        const json_t *record = json_object_get(trial->outcomes[i].records, tpv_catalog[check].name);

        if (tpv_json_get_int(record, "wrong") > 0) {
            *out = symptom_in_record(check, record);
            return true;
        }
    }
    return false;
}

struct tpv_symptom tpv_symptom_of_data(const struct tpv_trial *trial)
{
    struct tpv_symptom symptom = { TPV_SYMPTOM_NONE, .check = -1 };

    /* It tells the most, and is the cheapest to repeat. */
    bool found = find_wrong(trial, tpv_catalog_find("collectives"), &symptom);

    for (int check = 0; !found && check < tpv_catalog_size; check++)
        found = (trial->checks & TPV_CHECK_BIT(check)) && find_wrong(trial, check, &symptom);
    return symptom;
}

const char *tpv_symptom_check(const struct tpv_symptom *symptom)
{
    return symptom->check < 0 ? "launch" : tpv_catalog[symptom->check].name;
}

struct tpv_symptom_text tpv_symptom_particulars(const struct tpv_symptom *symptom)
{
    struct tpv_symptom_text out = { "" };

    if (symptom->from)
        tpv_text_append(out.text, sizeof out.text, ", from %s up", TPV_SIZE(symptom->from));
    tpv_text_append(out.text, sizeof out.text, " (%s)", symptom->detail);
    return out;
}

void tpv_symptom_tell(const struct tpv_symptom *symptom, const struct tpv_job *job,
                      const struct tpv_trial *trial, const struct tpv_report *report, char *out,
                      size_t size)
{
    int *ranks = calloc((size_t)trial->size, sizeof *ranks);
    const int count = ranks ? tpv_list_laggards(trial, ranks) : 0;
    const struct tpv_name who = tpv_name_ranks(job, report, ranks, count);

    free(ranks);
    if (symptom->kind == TPV_SYMPTOM_WRONG)
        snprintf(out, size, "%s gave wrong data%s", tpv_symptom_check(symptom),
                 tpv_symptom_particulars(symptom).text);
    else if (symptom->kind == TPV_SYMPTOM_HUNG && count == trial->size)
        snprintf(out, size, "the run hung with every rank %s", symptom->detail);
    else if (symptom->kind == TPV_SYMPTOM_HUNG)
        snprintf(out, size, "the run hung: %s never arrived, and the rest were %s", who.text,
                 symptom->detail);
    else
        snprintf(out, size, "%s %s in %s: %s", who.text,
                 symptom->kind == TPV_SYMPTOM_LOST ? "dropped out" : "failed",
                 symptom->check < 0 ? "start-up" : tpv_symptom_check(symptom), symptom->detail);
}
