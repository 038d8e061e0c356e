#include "diagnose/diagnose.h"

bool tpv_judge_launch(const struct tpv_job *job, struct tpv_report *report)
{
    (void)job;
    (void)report;
    return true;
}

static void report_wrong(const struct tpv_trial *first, struct tpv_report *report)
{
    for (int check = 0; check < tpv_catalog_size; check++) {
        const char *name = tpv_catalog[check].name;
        const struct tpv_finding finding = { name, TPV_FAIL, .remedy = "Run again." };

        for (int i = 0; i < first->size; i++) {
            const json_t *record = json_object_get(first->outcomes[i].records, name);

            if (tpv_json_get_int(record, "wrong")) {
                tpv_report_add(report, &finding, "%s", tpv_json_get_text(record, "symptom"));
                break;
            }
        }
    }
}

void tpv_diagnose(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report)
{
    (void)job;
    report_wrong(first, report);
    if (first->ending == TPV_ENDING_FINISHED)
        return;
    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *seen = &first->outcomes[i];
        const bool error = seen->state == TPV_RANK_ERROR;
        const struct tpv_finding finding = {
            .check = seen->check[0] ? seen->check : "launch",
            .verdict = error ? seen->error.verdict : TPV_FAIL,
            .remedy = error ? seen->error.remedy : "Run again.",
        };

        if (seen->state == TPV_RANK_FINISHED ||
            (seen->state == TPV_RANK_RUNNING && first->ending == TPV_ENDING_BROKEN))
            continue;
        tpv_report_add(report, &finding, "%s did not finish (%s %s): %s",
                       TPV_RANK(report, first->ranks[i]), seen->step, seen->call,
                       seen->error.message);
    }
}
