#include "rank/health/judge.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tpv_judge_count(struct tpv_judge *judge, enum tpv_rule rule)
{
    if (judge->counted[rule])
        return;
    judge->counted[rule] = true;
    judge->res->cases++;
    if (tpv_rule_waived(judge->settings, rule))
        tpv_result_note(judge->res, "%s is waived", tpv_rule_name(rule));
}

/* Without these rules nothing is known of the memory's health. */
static bool is_vital(enum tpv_rule rule)
{
    return rule == TPV_RULE_ECC || rule == TPV_RULE_REMAP_FAILURE || rule == TPV_RULE_REMAP_PENDING;
}

bool tpv_judge_has(struct tpv_judge *judge, enum tpv_rule rule, struct tpv_reading reading)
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
        tpv_judge_find(judge, rule, TPV_UNTESTED, "See what nvidia-smi -q and the kernel log say.",
                       "NVML fails to read the state for rule %s", tpv_rule_name(rule));
    else if (reading.answer < TPV_COUNT(reasons))
        tpv_result_note(judge->res, "%s%s skipped (%s)", judge->counted[rule] ? "part of " : "",
                        tpv_rule_name(rule), reasons[reading.answer]);
    return tpv_known(reading);
}

static enum tpv_id id_of(enum tpv_rule rule, enum tpv_verdict verdict)
{
    if (rule != TPV_RULE_FABRIC_REGISTRATION)
        return TPV_ID_NONE;
    return verdict == TPV_UNTESTED ? TPV_ID_FABRIC_PENDING : TPV_ID_FABRIC_REGISTRATION;
}

static void emit(struct tpv_judge *judge, enum tpv_verdict verdict, enum tpv_id id,
                 const char *remedy, const char *message)
{
    if (judge->unranked) {
        tpv_result_finding(judge->res, verdict, TPV_SCOPE_NODE, remedy, "the job's GPU at %s: %s",
                           judge->unranked->pci, message);
        tpv_result_name_gpu(judge->res, judge->unranked->uuid);
    } else {
        tpv_result_finding(judge->res, verdict, judge->scope, remedy, "%s", message);
    }
    tpv_result_identify(judge->res, id);
}

void tpv_judge_find(struct tpv_judge *judge, enum tpv_rule rule, enum tpv_verdict verdict,
                    const char *remedy, const char *format, ...)
{
    char message[768];
    va_list args;

    if (verdict <= judge->earlier[rule])
        return;
    judge->found[rule] = TPV_MAX(judge->found[rule], verdict);
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (tpv_rule_waived(judge->settings, rule))
        tpv_result_note(judge->res, "waived %s: %s", tpv_rule_name(rule), message);
    else
        emit(judge, verdict, id_of(rule, verdict), remedy, message);
}

void tpv_judge_error(struct tpv_judge *judge, const struct tpv_error *error)
{
    judge->res->cases += error->verdict != TPV_UNTESTED;
    emit(judge, error->verdict, error->id, error->remedy, error->message);
}

void tpv_judge_again(struct tpv_judge *judge)
{
    memcpy(judge->earlier, judge->found, sizeof judge->earlier);
}

double tpv_judge_threshold(struct tpv_judge *judge, enum tpv_threshold threshold)
{
    const double value = tpv_threshold(judge->settings, threshold);

    if (strstr(judge->settings->thresholds, tpv_threshold_name(threshold)))
        tpv_result_note(judge->res, "threshold %s is set to %g", tpv_threshold_name(threshold),
                        value);
    return value;
}

uint64_t tpv_growth(struct tpv_reading before, struct tpv_reading after)
{
    return tpv_known(before) && after.value > before.value ? after.value - before.value : 0;
}
