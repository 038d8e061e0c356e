/* Whose NCCL was tested, in words. */
#include "leader/report/formats.h"

const char *tpv_nccl_whose(const struct tpv_report *report)
{
    const struct tpv_nccl_origin origin = report->nccl.origin;
    const bool inside = origin.source == TPV_SOURCE_CONTAINER;

    switch (origin.found) {
    case TPV_FOUND_PRELOAD:
        return inside ? ", which the container preloads" : ", which the job preloads";
    case TPV_FOUND_PROGRAM:
        return inside ? ", which the program loads in its container" : ", which the program loads";
    case TPV_FOUND_PYTHON:
        return inside ? ", which the program's Python loads in its container"
                      : ", which the program's Python loads";
    case TPV_FOUND_ACTIVE:
        return inside ? ", of the container's Python" : ", of the active Python environment";
    case TPV_FOUND_LOADER:
        return inside ? ", on the container's library path" : ", on the library path";
    case TPV_FOUND_OPTION:
    case TPV_FOUND_UNKNOWN:
        break;
    }
    return inside ? ", in the container" : "";
}

void tpv_write_notes(FILE *out, const struct tpv_report *report)
{
    if (*report->nccl.version && tpv_nccl_is_guess(report->nccl.origin))
        fprintf(out, "tp-validate tested NCCL %s from %s%s. " TPV_NAME_ANOTHER_NCCL "\n",
                report->nccl.version, report->nccl.path, tpv_nccl_whose(report));
}
