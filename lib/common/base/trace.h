/* Where a rank is right now. It lives in memory shared with the rank's agent, which can thus name
 * the stuck call of a process that no longer answers. Without a page every call does nothing. */
#ifndef TPV_BASE_TRACE_H
#define TPV_BASE_TRACE_H

#include <stdatomic.h>
#include <stdint.h>

#define TPV_TRACE_THREADS 4
#define TPV_TRACE_TEXT 64

enum tpv_call_kind {
    TPV_CALL_OTHER,   /* or none */
    TPV_CALL_CUBLAS,  /* it needs only the rank's own GPU */
    TPV_CALL_DRIVER,  /* into CUDA's driver or NVML */
    TPV_CALL_CONTEXT, /* one of the driver's that can never be waiting for another rank */
};

struct tpv_trace {
    _Atomic uint64_t progress;    /* grows whenever the rank gets something done */
    _Atomic uint64_t collectives; /* how many the rank has handed to a communicator */
    _Atomic int starting;      /* above 0 in steps that are slow by nature, such as NCCL's init */
    _Atomic int permille;      /* of a long check; -1 in others */
    _Atomic int check;         /* 1 + its index in the catalogue; 0 before the first */
    char step[TPV_TRACE_TEXT]; /* the last collective, or the meeting */
    char call[TPV_TRACE_THREADS][TPV_TRACE_TEXT]; /* the vendor call that each thread is in */
    _Atomic int call_kind[TPV_TRACE_THREADS];
};

void tpv_trace_attach(struct tpv_trace *page);

/* A run counts as hung when none of its ranks has progressed for a while. Device waits, vendor
 * calls and collectives already tick; only long loops on the host need to. */
void tpv_trace_tick(void);

void tpv_trace_check(int index);
void tpv_trace_step(const char *what);
void tpv_trace_collective(const char *what);
void tpv_trace_starting(int change);
void tpv_trace_done(double fraction);

/* Around each call into a vendor's library. tpv_trace_polled leaves without counting as progress.
 */
void tpv_trace_enter(enum tpv_call_kind kind, const char *call);
void tpv_trace_leave(void);
void tpv_trace_polled(void);

#endif
