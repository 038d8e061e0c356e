/* The writers behind tpv_report_format, which runs them in the C locale. */
#ifndef TPV_REPORT_FORMATS_H
#define TPV_REPORT_FORMATS_H

#include "common/model/names.h"

#include <stdio.h>

void tpv_write_text(FILE *out, const struct tpv_report *report);
void tpv_write_color(FILE *out, const struct tpv_report *report);
void tpv_write_junit(FILE *out, const struct tpv_report *report);
void tpv_write_prometheus(FILE *out, const struct tpv_report *report);
void tpv_write_log(FILE *out, const struct tpv_report *report);

#endif
