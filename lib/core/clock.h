#ifndef TPV_CORE_CLOCK_H
#define TPV_CORE_CLOCK_H

/* Seconds on CLOCK_MONOTONIC. A deadline is a value of this clock. */
double tpv_now(void);

void tpv_sleep(double seconds);

/* The time left as a timeout for poll(): rounded up, and never negative. */
int tpv_poll_ms(double deadline);

#endif
