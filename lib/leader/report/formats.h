/* The writers behind tpv_report_format, which runs them in the C locale. */
#ifndef TPV_REPORT_FORMATS_H
#define TPV_REPORT_FORMATS_H

#include "common/model/names.h"

#include <stdio.h>

void tpv_write_text(FILE *out, const struct tpv_report *report);
void tpv_write_color(FILE *out, const struct tpv_report *report);
void tpv_write_brief(FILE *out, const struct tpv_report *report);
void tpv_write_junit(FILE *out, const struct tpv_report *report);
void tpv_write_prometheus(FILE *out, const struct tpv_report *report);
void tpv_write_nodes(FILE *out, const struct tpv_report *report);
void tpv_write_csv(FILE *out, const struct tpv_report *report);
void tpv_write_html(FILE *out, const struct tpv_report *report);
void tpv_write_log(FILE *out, const struct tpv_report *report);
void tpv_write_notes(FILE *out, const struct tpv_report *report);

/* As text of XML or HTML. */
void tpv_write_escaped(FILE *out, const char *text);

/* A clause to follow the path of the report's NCCL; it may be "". */
const char *tpv_nccl_whose(const struct tpv_report *report);
#define TPV_NAME_ANOTHER_NCCL                                                                      \
    "If the job loads another, or has one built in, name that release with --nccl-library."

#endif
