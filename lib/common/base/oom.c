#include "common/base/oom.h"

#include "common/base/sysfs.h"

#include <string.h>

/* The first answer other than 0 that read makes of a file of this process's memory cgroup, or of
 * one above it. The files are those of versions 1 and 2. */
static uint64_t ask_cgroups(const char *sysroot, const char *file_1, const char *file_2,
                            uint64_t (*read)(const char *text))
{
    char cgroups[8192], text[512], *rest;
    uint64_t answer = 0;

    tpv_file_text(cgroups, sizeof cgroups, "%s/proc/self/cgroup", sysroot);
    for (char *line = strtok_r(cgroups, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *version_1 = strstr(line, ":memory:");
        char *cgroup = version_1 ? version_1 + strlen(":memory:") : line + strlen("0::");

        if (!version_1 && strncmp(line, "0::", 3) != 0)
            continue;
        for (char *end = cgroup + strlen(cgroup); end && !answer; end = strrchr(cgroup, '/')) {
            *end = '\0';
            if (tpv_file_text(text, sizeof text, "%s/sys/fs/cgroup%s%s/%s", sysroot,
                              version_1 ? "/memory" : "", cgroup, version_1 ? file_1 : file_2))
                answer = read(text);
        }
    }
    return answer;
}

/* One more than they are, so that a count of none is an answer too. */
static uint64_t read_kills(const char *text)
{
    char value[32];
    uint64_t count;

    return tpv_file_field(text, "oom_kill ", value, sizeof value) && tpv_number(value, 10, &count)
               ? count + 1
               : 0;
}

uint64_t tpv_oom_kills(const char *sysroot)
{
    const uint64_t answer = ask_cgroups(sysroot, "memory.oom_control", "memory.events", read_kills);

    return answer ? answer - 1 : 0;
}

uint64_t tpv_job_oom_kills(const char *sysroot)
{
    char cgroups[8192], cgroup[1024], text[512];

    tpv_file_text(cgroups, sizeof cgroups, "%s/proc/self/cgroup", sysroot);

    const char *step =
        tpv_file_field(cgroups, "0::", cgroup, sizeof cgroup) ? strstr(cgroup, "/step_") : NULL;
    const uint64_t answer =
        step && tpv_file_text(text, sizeof text, "%s/sys/fs/cgroup%.*s/memory.events", sysroot,
                              (int)(step - cgroup), cgroup)
            ? read_kills(text)
            : 0;
    return answer ? answer - 1 : 0;
}

/* Without a limit, version 2 says "max", and version 1 nearly 2^63. */
static uint64_t read_limit(const char *text)
{
    uint64_t bytes;

    return tpv_number(text, 10, &bytes) && bytes < INT64_MAX / 2 ? bytes : 0;
}

size_t tpv_memory_limit(const char *sysroot)
{
    return ask_cgroups(sysroot, "memory.limit_in_bytes", "memory.max", read_limit);
}
