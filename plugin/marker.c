#include "plugin/marker.h"

#include "cli/protocol.h"
#include "plugin/slurm_log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_SAFELY (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

static const struct {
    const char *name, *purpose;
} kinds[] = {
    [TPV_MARKER_RETEST] = { "retest", "retest" },
    [TPV_MARKER_UNLOGGED] = { "unlogged", "summary" },
};

/* Several slurmd daemons can share a host, so the name holds the node's. */
static void name(char path[static PATH_MAX], const struct tpv_site *site, enum tpv_marker kind,
                 unsigned job)
{
    const char *node = getenv("SLURMD_NODENAME");

    snprintf(path, PATH_MAX, "%s/%s-%s-%u", site->state, kinds[kind].name, node ? node : "", job);
}

void tpv_marker_leave(const struct tpv_site *site, enum tpv_marker kind, unsigned job,
                      const char *text)
{
    char path[PATH_MAX];

    name(path, site, kind, job);
    mkdir(site->state, 0755);
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | OPEN_SAFELY, 0600);
    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        slurm_info(TPV_LOG_PREFIX "job=%u action=failed - no %s will follow: %s: %s", job,
                   kinds[kind].purpose, path, strerror(errno));
    if (fd >= 0)
        close(fd);
}

bool tpv_marker_take(const struct tpv_site *site, enum tpv_marker kind, unsigned job, char *text,
                     size_t size)
{
    char path[PATH_MAX];
    struct stat marker;

    name(path, site, kind, job);
    const int fd = open(path, O_RDONLY | OPEN_SAFELY);
    if (fd < 0)
        return false;

    const bool taken = fstat(fd, &marker) == 0 && marker.st_uid == geteuid() && unlink(path) == 0;
    if (taken && size > 0) {
        const ssize_t got = read(fd, text, size - 1);

        text[got > 0 ? got : 0] = '\0';
    }
    close(fd);
    return taken;
}
