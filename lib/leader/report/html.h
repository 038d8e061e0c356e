/* The parts of the report's web page. It has no script, and refers to nothing outside itself. */
#ifndef TPV_REPORT_HTML_H
#define TPV_REPORT_HTML_H

#include "leader/report/ranking.h"

#include <stdio.h>

/* Each writes nothing where the report has no such figures. */
void tpv_html_heat_map(FILE *out, const struct tpv_report *report,
                       const struct tpv_ranking *ranking);
void tpv_html_curve(FILE *out, const struct tpv_report *report);

/* The class that colours a share of the median: 0 is full speed, and the last the slowest. */
#define TPV_SHADES 5
int tpv_html_shade(double share);

#endif
