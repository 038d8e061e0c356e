/* search 'PROGRAM WORDS': the time that --nccl-library=auto takes to find that program's NCCL. */
#include "common/base/clock.h"
#include "rank/software/libraries.h"

#include <stdio.h>
#include <stdlib.h>

#define RUNS 21

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    static const struct tpv_settings settings = { .nccl_library = TPV_NCCL_AUTO };
    static struct tpv_libraries found;
    double ms[RUNS];

    for (int i = 0; i < RUNS; i++) {
        const double began = tpv_now();

        tpv_libraries_find(&settings, argc > 1 ? argv[1] : NULL, &found);
        ms[i] = 1e3 * (tpv_now() - began);
    }

    const double first = ms[0];
    qsort(ms, RUNS, sizeof *ms, ascending);
    printf("%s (%s): first %.1f ms, median %.1f ms\n", found.nccl,
           tpv_nccl_found_word(found.origin.found), first, ms[RUNS / 2]);
    return 0;
}
