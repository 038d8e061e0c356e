#include "leader/control/oom.h"

#include "common/base/sysfs.h"

#include <string.h>

/* In version 2 a cgroup without the memory controller is accounted for by one above it. */
static uint64_t count_in(const char *sysroot, const char *mount, char *cgroup, const char *file)
{
    char text[512], value[32];
    uint64_t count = 0;

    for (char *end = cgroup + strlen(cgroup); end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        if (tpv_file_text(text, sizeof text, "%s/sys/fs/cgroup%s%s/%s", sysroot, mount, cgroup,
                          file))
            break;
    }
    if (tpv_file_field(text, "oom_kill ", value, sizeof value))
        tpv_number(value, 10, &count);
    return count;
}

uint64_t tpv_oom_kills(const char *sysroot)
{
    char cgroups[8192], *rest;
    uint64_t count = 0;

    tpv_file_text(cgroups, sizeof cgroups, "%s/proc/self/cgroup", sysroot);
    for (char *line = strtok_r(cgroups, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *version_1 = strstr(line, ":memory:");

        if (version_1)
            count +=
                count_in(sysroot, "/memory", version_1 + strlen(":memory:"), "memory.oom_control");
        else if (strncmp(line, "0::", 3) == 0)
            count += count_in(sysroot, "", line + 3, "memory.events");
    }
    return count;
}
