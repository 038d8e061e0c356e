/* A long check's progress on standard error: a bar on a terminal, occasional lines in a log. */
#ifndef TPV_HANDOFF_PROGRESS_H
#define TPV_HANDOFF_PROGRESS_H

#include <stdbool.h>

/* Starts zeroed. */
struct tpv_meter {
    bool drawn;       /* a bar is on the screen */
    double next_line; /* when a log gets its next line */
};

/* meter is a struct tpv_meter, as tpv_config_on_progress passes it. */
void tpv_meter_show(void *meter, const char *check, double done);

/* What is going on, on a terminal only. */
void tpv_meter_tell(void *meter, const char *what);

/* Whether what is written there may have colours. */
bool tpv_shows_color(int fd);

/* Takes the bar away, before anything else is printed. */
void tpv_meter_clear(struct tpv_meter *meter);

#endif
