#include "common/base/trace.h"

#include <string.h>

static struct tpv_trace *trace;
static _Thread_local int slot = -1; /* this thread's, among the calls */

/* The last byte stays zero, so that a reader in mid-write still finds an end. */
static void put(char *field, const char *text)
{
    const size_t length = strnlen(text, TPV_TRACE_TEXT - 1);

    field[length] = '\0';
    memcpy(field, text, length);
}

void tpv_trace_attach(struct tpv_trace *page)
{
    trace = page;
    slot = 0;
    page->permille = -1;
}

void tpv_trace_tick(void)
{
    if (trace)
        atomic_fetch_add_explicit(&trace->progress, 1, memory_order_relaxed);
}

void tpv_trace_check(int index)
{
    if (!trace)
        return;
    trace->check = 1 + index;
    trace->step[0] = '\0';
    trace->permille = -1;
    tpv_trace_tick();
}

void tpv_trace_step(const char *what)
{
    if (trace)
        put(trace->step, what);
}

void tpv_trace_collective(const char *what)
{
    if (!trace)
        return;
    put(trace->step, what);
    trace->collectives++;
    tpv_trace_tick();
}

void tpv_trace_starting(int change)
{
    if (trace)
        trace->starting += change;
}

void tpv_trace_done(double fraction)
{
    if (trace)
        trace->permille = (int)(fraction * 1000);
}

void tpv_trace_enter(enum tpv_call_kind kind, const char *call)
{
    static _Atomic unsigned helpers;

    if (!trace)
        return;
    if (slot < 0)
        slot = (int)(1 + helpers++ % (TPV_TRACE_THREADS - 1));
    trace->call_kind[slot] = (int)kind;
    put(trace->call[slot], call);
}

void tpv_trace_polled(void)
{
    if (slot >= 0)
        trace->call[slot][0] = '\0';
}

void tpv_trace_leave(void)
{
    tpv_trace_polled();
    tpv_trace_tick();
}
