#include "rank/health/job_process.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool tpv_process_variable(const char *sysroot, unsigned pid, const char *name, char *out,
                          size_t size)
{
    const size_t length = strlen(name);
    char path[PATH_MAX], *entry = NULL;
    size_t room = 0;
    bool found = false;

    *out = '\0';
    snprintf(path, sizeof path, "%s/proc/%u/environ", sysroot, pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    while (!found && getdelim(&entry, &room, '\0', file) > 0)
        found = strncmp(entry, name, length) == 0 && entry[length] == '=';
    if (found)
        tpv_text_copy(out, size, entry + length + 1);
    free(entry);
    fclose(file);
    return found;
}

bool tpv_process_in_job(const char *sysroot, unsigned pid)
{
    const char *job = getenv("SLURM_JOB_ID");
    char groups[4096], text[64];

    if (!job)
        return false;
    snprintf(text, sizeof text, "/job_%s/", job);
    if (tpv_file_text(groups, sizeof groups, "%s/proc/%u/cgroup", sysroot, pid) &&
        strstr(groups, text))
        return true;
    return tpv_process_variable(sysroot, pid, "SLURM_JOB_ID", text, sizeof text) &&
           strcmp(text, job) == 0;
}
