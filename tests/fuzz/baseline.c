/* Any JSON, as a baseline and in every format. */
/* sources: lib/core/json.c lib/report/baseline.c lib/report/junit.c lib/report/log.c */
/* sources: lib/report/page.c lib/report/prometheus.c lib/report/public.c lib/report/report.c */
/* sources: lib/report/tables.c lib/report/text.c lib/report/view.c */
#include "report/files.h"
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
