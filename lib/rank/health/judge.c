#include "rank/health/judge.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tpv_judge_count(struct tpv_judge *judge, enum tpv_id rule)
{
    if (judge->counted[rule])
        return;
    judge->counted[rule] = true;
    judge->res->cases++;
    if (tpv_is_waived(&judge->settings->waivers, rule))
        tpv_result_note(judge->res, "%s is waived", tpv_ids[rule].name);
}

/* Without these rules nothing is known of the memory's health. */
static bool is_vital(enum tpv_id rule)
{
    return rule == TPV_ID_ECC || rule == TPV_ID_REMAP_FAILURE || rule == TPV_ID_REMAP_PENDING;
}

bool tpv_judge_has(struct tpv_judge *judge, enum tpv_id rule, struct tpv_reading reading)
{
    static const char *const reasons[] = {
        [TPV_UNSUPPORTED] = "not supported",
        [TPV_MISSING] = "not in this driver",
        [TPV_DENIED] = "no permission",
        [TPV_UNEXPECTED] = "NVML error",
    };

    if (tpv_known(reading))
        tpv_judge_count(judge, rule);
    else if (reading.answer == TPV_UNEXPECTED && is_vital(rule))
        tpv_judge_find(judge,
                       TPV_FINDING(rule, .verdict = TPV_UNTESTED,
                                   .remedy = "See what nvidia-smi -q and the kernel log say."),
                       "NVML fails to read the state for rule %s", tpv_ids[rule].name);
    else if (reading.answer < TPV_COUNT(reasons))
        tpv_result_note(judge->res, "%s%s skipped (%s)", judge->counted[rule] ? "part of " : "",
                        tpv_ids[rule].name, reasons[reading.answer]);
    return tpv_known(reading);
}

static void emit(struct tpv_judge *judge, struct tpv_finding finding, const char *message)
{
    const struct tpv_gpu *gpu = judge->unranked;
    const char *uuid = gpu ? gpu->uuid : NULL;

    finding.scope = gpu ? TPV_SCOPE_NODE : judge->scope;
    finding.gpus = (struct tpv_names){ &uuid, gpu != NULL };
    if (gpu)
        tpv_result_add(judge->res, &finding, "the job's GPU at %s: %s", gpu->pci, message);
    else
        tpv_result_add(judge->res, &finding, "%s", message);
}

void tpv_judge_find(struct tpv_judge *judge, const struct tpv_finding *draft, const char *format,
                    ...)
{
    const enum tpv_verdict verdict = draft->verdict ? draft->verdict : tpv_ids[draft->id].verdict;
    char message[768];
    va_list args;

    if (verdict <= judge->earlier[draft->id])
        return;
    judge->found[draft->id] = TPV_MAX(judge->found[draft->id], verdict);
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    emit(judge, *draft, message);
}

void tpv_judge_error(struct tpv_judge *judge, const struct tpv_error *error)
{
    judge->res->cases += error->verdict != TPV_UNTESTED;
    emit(judge, *TPV_ERROR_FINDING(error), error->message);
}

void tpv_judge_again(struct tpv_judge *judge)
{
    memcpy(judge->earlier, judge->found, sizeof judge->earlier);
}

double tpv_judge_threshold(struct tpv_judge *judge, enum tpv_threshold threshold)
{
    const double value = tpv_threshold(judge->settings, threshold);

    if (tpv_threshold_is_set(judge->settings, threshold))
        tpv_result_note(judge->res, "threshold %s is set to %g", tpv_threshold_name(threshold),
                        value);
    return value;
}

uint64_t tpv_growth(struct tpv_reading before, struct tpv_reading after)
{
    return tpv_known(before) && after.value > before.value ? after.value - before.value : 0;
}
