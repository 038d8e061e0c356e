#ifndef TPV_BASE_CLOCK_H
#define TPV_BASE_CLOCK_H

/* Seconds that never run backwards. A deadline is a value of this clock. */
double tpv_now(void);

/* From here to the matching tpv_clock_count_pauses, the clock stands still while the process is
 * stopped or frozen, as in a suspended job. A thread keeps watch. Calls may nest. */
void tpv_clock_skip_pauses(void);
void tpv_clock_count_pauses(void);

/* The seconds skipped so far. */
double tpv_clock_paused(void);

/* In a new process: goes on from its parent's reading, so that the parent's deadlines hold. */
void tpv_clock_set(double now);

/* A wait of up to this long needs no word to the user. */
#define TPV_QUIET_SECONDS 2.0

void tpv_sleep(double seconds);

/* The time left as a timeout for poll(): rounded up, and never negative. poll() itself counts a
 * pause, so only 0 from here means that the deadline has passed. */
int tpv_poll_ms(double deadline);

#endif
