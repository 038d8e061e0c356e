/* The text report while it is being written. */
#ifndef TPV_REPORT_PAGE_H
#define TPV_REPORT_PAGE_H

#include "common/model/names.h"

#include <stdio.h>

#define TPV_PAGE_COLUMNS 80
#define TPV_PAGE_LONGEST_ITEM 4096

enum tpv_ink { TPV_INK_PLAIN, TPV_INK_BOLD, TPV_INK_GOOD, TPV_INK_DOUBT, TPV_INK_BAD };

struct tpv_page {
    FILE *out;
    const struct tpv_report *report;
    bool terminal, color;
    int rows; /* that the lines so far fill on a terminal */
};

/* Part of a line. */
void tpv_page_put(struct tpv_page *page, enum tpv_ink ink, const char *format, ...) TPV_PRINTF(3);
void tpv_page_end_line(struct tpv_page *page);

/* A line with a label in the margin. Only a terminal has it wrapped, so that grep finds whole
 * sentences in a job's output. */
void tpv_page_item(struct tpv_page *page, enum tpv_ink ink, const char *label, const char *format,
                   ...) TPV_PRINTF(4);
#define TPV_PAGE_MARGIN 10

/* The tables of --verbose. */
void tpv_page_sizes(struct tpv_page *page);
void tpv_page_rates(struct tpv_page *page);
void tpv_page_ports(struct tpv_page *page);
void tpv_page_matrix(struct tpv_page *page);

#endif
