#include "rank/checks/passive/log.h"

#include "rank/health/changes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char log_key;

static void close_log(void *object)
{
    struct tpv_run_log *log = object;

    if (log->fd >= 0)
        close(log->fd);
    free(log);
}

struct tpv_run_log *tpv_run_log(struct tpv_run *run, struct tpv_error *err)
{
    struct tpv_run_log *log = tpv_run_kept(run, &log_key);

    if (!log) {
        if (!(log = malloc(sizeof *log))) {
            (void)tpv_fail_memory(err);
            return NULL;
        }
        double since;

        tpv_kernel_log_begin(&log->read,
                             tpv_gate_began(run->settings, &since) ? since : run->started);
        log->fd = tpv_kernel_log_open(run->settings->sysroot);
        log->problem = errno;
        if (tpv_run_defer(run, &log_key, log, close_log, err) < 0)
            return NULL;
    }
    if (log->fd >= 0)
        tpv_kernel_log_read(&log->read, log->fd);
    return log;
}

bool tpv_run_log_readable(const struct tpv_run_log *log, struct tpv_result *res)
{
    if (log->fd < 0)
        tpv_result_note(res, "the kernel log is skipped (/dev/kmsg: %s)", strerror(log->problem));
    return log->fd >= 0;
}
