/* Any JSON, as a baseline and in every format. */
/* sources: lib/common/base/{map,node_name,pool}.c */
/* sources: lib/common/model/{counters,finding,names,nccl_origin,report,result,transfer}.c */
/* sources: lib/common/model/{,facts_,report_,result_}json.c */
/* sources: lib/leader/report/{baseline,junit,log,notes,page,prometheus,public,summary,tables}.c */
/* sources: lib/leader/report/{curve,heat_map,html,nodes,ranking}.c */
#include "common/model/json.h"
#include "leader/report/files.h"
#include "tests/fuzz/fuzz.h"
#include "tpvalidate.h"

static void format_all(struct tpv_report *report)
{
    static const char *const formats[] = { "text", "junit", "prometheus", "log",
                                           "json", "nodes", "csv",        "html" };

    for (size_t i = 0; i < TPV_COUNT(formats); i++) {
        char *text = tpv_report_format(report, formats[i]);

        /* A line of CSV ends with a carriage return. */
        FUZZ_REQUIRE(text && !strpbrk(text, strcmp(formats[i], "csv") ? "\033\r" : "\033"));
        free(text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *json = json_loadb((const char *)data, size, 0, NULL);
    struct tpv_report report = { .verbose = size % 2 }, baseline = { 0 };
    struct tpv_reader reader = { &report.pool };

    tpv_report_from_json(&reader, json, &report);
    tpv_report_from_json(&(struct tpv_reader){ &baseline.pool }, json, &baseline);
    if (!reader.failed) {
        format_all(&report);
        tpv_baseline_compare(&report, &baseline);
        FUZZ_REQUIRE(report.baseline.dropped == 0);
    }
    tpv_pool_free(&report.pool);
    tpv_pool_free(&baseline.pool);
    json_decref(json);
    return 0;
}
