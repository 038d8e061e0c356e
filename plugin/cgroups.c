#include "plugin/cgroups.h"

#include "common/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void tpv_cgroups_of(pid_t process, struct tpv_cgroups *out)
{
    tpv_file_text(out->text, sizeof out->text, "/proc/%d/cgroup", (int)process);
}

/* "4:memory:/slurm/job_7", or in version 2 "0::/slurm/job_7". */
static bool join(char *line)
{
    char path[PATH_MAX];

    strsep(&line, ":");

    const char *controllers = strsep(&line, ":");
    snprintf(path, sizeof path, "/sys/fs/cgroup/%s%s/cgroup.procs", line ? controllers : "",
             line ? line : "");

    const int fd = line ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    const bool joined = fd >= 0 && write(fd, "0", 1) == 1;
    if (fd >= 0)
        close(fd);
    return joined;
}

/* Both lists have their hierarchies in the kernel's order. */
bool tpv_cgroups_join(const struct tpv_cgroups *cgroups)
{
    struct tpv_cgroups wanted = *cgroups, own;
    char *rest = wanted.text, *own_rest = own.text;

    tpv_cgroups_of(getpid(), &own);
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *own_line = strsep(&own_rest, "\n");

        if ((!own_line || strcmp(line, own_line) != 0) && !join(line))
            return false;
    }
    return true;
}
