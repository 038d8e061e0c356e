/* Any JSON, as a baseline and in every format. */
/* sources: lib/common/model/json.c lib/leader/report/baseline.c lib/leader/report/junit.c
 * lib/leader/report/log.c */
/* sources: lib/leader/report/page.c lib/leader/report/prometheus.c lib/leader/report/public.c
 * lib/common/model/report.c */
/* sources: lib/leader/report/tables.c lib/leader/report/summary.c lib/leader/report/view.c */
#include "leader/report/files.h"
#include "tests/fuzz/fuzz.h"
#include "tpvalidate.h"

static void format_all(struct tpv_report *report)
{
    static const char *const formats[] = { "text", "junit", "prometheus", "log" };

    for (size_t i = 0; i < TPV_COUNT(formats); i++) {
        char *text = tpv_report_format(report, formats[i]);

        FUZZ_REQUIRE(text && !strpbrk(text, "\033\r"));
        free(text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *baseline = json_loadb((const char *)data, size, 0, NULL);
    struct tpv_report report = { .json = json_deep_copy(baseline), .verbose = size % 2 };

    if (json_is_object(report.json)) {
        format_all(&report);
        tpv_baseline_compare(&report, baseline);
        FUZZ_REQUIRE(tpv_json_get_int(json_object_get(report.json, "baseline"), "dropped") == 0);
    }
    json_decref(report.json);
    json_decref(baseline);
    return 0;
}
