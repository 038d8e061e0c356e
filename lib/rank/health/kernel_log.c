#include "rank/health/kernel_log.h"

#include "common/base/clock.h"
#include "common/base/util.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RECORD_BYTES 8192
#define MAX_READS 1000000

/* The log's clock drifts from ours. A time further ahead than this says nothing of its age. */
#define MAX_DRIFT 300

/* The message behind "6,1234,5678901,-;" or "[  5.678901] " or "[Sun Feb 23 16:24:18 2025] ". */
static const char *take_time(const char *line, double *seconds)
{
    const char *end = strchr(line, *line == '[' ? ']' : ';');
    const char *comma = strchr(line, ',');
    char *stop;

    *seconds = NAN;
    if (!end || (*line != '[' && !isdigit((unsigned char)*line)))
        return line;
    if (*line == '[') {
        const double number = strtod(line + 1, &stop);

        *seconds = stop == end ? number : NAN;
    } else if (comma && (comma = strchr(comma + 1, ',')) && comma < end) {
        *seconds = (double)strtoull(comma + 1, NULL, 10) / 1e6;
    }
    return end + 1 + (end[1] == ' ');
}

/* Only the start of a message is trusted: users choose names that appear further on. The report of
 * a crash even starts with one. */
void tpv_kernel_log_parse(struct tpv_kernel_log *log, const char *line)
{
    static const char driver[] = "NVRM: ", loading[] = "NVRM: loading NVIDIA UNIX";
    double seconds;
    const char *text = take_time(line, &seconds);
    const bool fresh = isnan(seconds) || (seconds >= log->since && seconds <= log->until);

    if (strstr(text, "]: segfault at "))
        return;
    if (strncmp(text, loading, strlen(loading)) == 0) {
        tpv_xid_driver_loaded(&log->xids);
        tpv_incidents_driver_loaded(&log->incidents);
        return;
    }
    if (strncmp(text, driver, strlen(driver)) == 0)
        tpv_xid_parse(&log->xids, text + strlen(driver), fresh);
    tpv_incidents_parse(&log->incidents, text, seconds, fresh);
}

void tpv_kernel_log_begin(struct tpv_kernel_log *log, double since)
{
    *log = (struct tpv_kernel_log){ .since = since, .until = tpv_now() + MAX_DRIFT };
}

int tpv_kernel_log_open(const char *sysroot)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/dev/kmsg", sysroot);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Parses the whole lines, and returns the length of the rest, which it moves to the front. */
static size_t parse_lines(struct tpv_kernel_log *log, char *buffer, size_t used)
{
    char *line = buffer, *end;

    for (; (end = memchr(line, '\n', used - (size_t)(line - buffer))); line = end + 1) {
        *end = '\0';
        tpv_kernel_log_parse(log, line);
    }
    used = TPV_MIN(used - (size_t)(line - buffer), RECORD_BYTES);
    memmove(buffer, line, used);
    return used;
}

void tpv_kernel_log_read(struct tpv_kernel_log *log, int fd)
{
    char buffer[2 * RECORD_BYTES + 1];
    size_t used = 0;

    /* The count ends a log that grows as fast as it is read. EPIPE tells of overwritten records. */
    for (int i = 0; i < MAX_READS; i++) {
        const ssize_t got = read(fd, buffer + used, RECORD_BYTES);

        if (got > 0)
            used = parse_lines(log, buffer, used + (size_t)got);
        else if (got == 0 || (errno != EPIPE && errno != EINTR))
            break;
    }
    buffer[used] = '\0';
    tpv_kernel_log_parse(log, buffer);
    /* Whatever comes later is new, whatever its time says. */
    log->since = -INFINITY;
    log->until = INFINITY;
}
