/* --metrics: the latest report, and what earlier runs of other kinds have left. */
#ifndef TPV_CMD_METRICS_H
#define TPV_CMD_METRICS_H

#include "common/config/settings.h"
#include "tpvalidate.h"

/* report is NULL for a run that was refused. Each gives up after half a second, and says so. */
void tpv_metrics_note_run(const struct tpv_settings *settings, tpv_report *report);
void tpv_metrics_note_drain(const struct tpv_settings *settings, bool within_limit);

#endif
