#include "common/slurmctl/script_limit.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#define BLANKS " \t\r\n\\"
#define DEEPEST_INCLUDE 8
#define DEFAULT_TIMEOUT 10 /* Slurm's, for a message and for the start of a batch job */
#define UNLIMITED 65534    /* Slurm's "no value" */

struct limits {
    const char *own_key; /* since release 25.05, and it beats the common one */
    long own, common, message, batch_start;
    char flags[256];
    char cluster[128];
};

static void read_file(const char *path, struct limits *limits, int depth);

/* A name is relative to the file that holds it, %c is the cluster's, and it may be a pattern. */
static void include(const char *from, const char *name, struct limits *limits, int depth)
{
    const char *slash = strrchr(from, '/'), *cluster = strstr(name, "%c");
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(pattern, sizeof pattern, "%.*s%.*s%s%s",
             name[0] != '/' && slash ? (int)(slash - from) + 1 : 0, from,
             cluster ? (int)(cluster - name) : PATH_MAX, name, cluster ? limits->cluster : "",
             cluster ? cluster + 2 : "");
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        read_file(found.gl_pathv[i], limits, depth + 1);
    globfree(&found);
}

/* A line may hold several settings, with blanks around the = and quotes around the value. */
static void read_line(const char *path, char *line, struct limits *limits, int depth)
{
    char *rest;
    const char *key = strtok_r(line, BLANKS "=\"", &rest);

    for (const char *value; key && (value = strtok_r(NULL, BLANKS "=\"", &rest)); key = value) {
        if (strcasecmp(key, "Include") == 0)
            include(path, value, limits, depth);
        else if (strcasecmp(key, "ClusterName") == 0)
            tpv_text_copy(limits->cluster, sizeof limits->cluster, value);
        else if (strcasecmp(key, "PrologEpilogTimeout") == 0)
            limits->common = strtol(value, NULL, 0);
        else if (strcasecmp(key, "MessageTimeout") == 0)
            limits->message = strtol(value, NULL, 0);
        else if (strcasecmp(key, "BatchStartTimeout") == 0)
            limits->batch_start = strtol(value, NULL, 0);
        else if (strcasecmp(key, "PrologFlags") == 0)
            tpv_text_copy(limits->flags, sizeof limits->flags, value);
        else if (strcasecmp(key, limits->own_key) == 0)
            limits->own = strtol(value, NULL, 0);
    }
}

static void read_file(const char *path, struct limits *limits, int depth)
{
    FILE *file = depth < DEEPEST_INCLUDE ? fopen(path, "re") : NULL;
    char *line = NULL;
    size_t size = 0;

    if (!file)
        return;
    while (getline(&line, &size, file) > 0) {
        line[strcspn(line, "#")] = '\0';
        read_line(path, line, limits, depth);
    }
    free(line);
    fclose(file);
}

static struct limits read_limits(enum tpv_when when)
{
    struct limits limits = { when == TPV_WHEN_PROLOG ? "PrologTimeout" : "EpilogTimeout",
                             .message = DEFAULT_TIMEOUT, .batch_start = DEFAULT_TIMEOUT };
    const char *path = getenv("SLURM_CONF");

    if (path)
        read_file(path, &limits, 0);
    return limits;
}

double tpv_script_limit(enum tpv_when when)
{
    const struct limits limits = read_limits(when);
    const long seconds = limits.own ? limits.own : limits.common;

    return seconds > 0 && seconds < UNLIMITED ? (double)seconds : INFINITY;
}

double tpv_launch_limit(void)
{
    static const char *const imply_alloc[] = { "Alloc",      "Contain",
                                               "DeferBatch", "ForceRequeueOnFail",
                                               "RunInJob",   "X11" };
    const struct limits limits = read_limits(TPV_WHEN_PROLOG);

    for (size_t i = 0; i < TPV_COUNT(imply_alloc); i++)
        if (strcasestr(limits.flags, imply_alloc[i]) && !strcasestr(limits.flags, "NoHold"))
            return INFINITY;
    return (double)(limits.message + limits.batch_start);
}

/* Field 3 or a later one of /proc/PID/stat, counted as proc(5) does; 0 where it cannot be read. */
static uint64_t process_field(uint64_t pid, int field)
{
    char text[1024];
    uint64_t value = 0;

    tpv_file_text(text, sizeof text, "/proc/%d/stat", (int)pid);
    const char *at = strrchr(text, ')');
    for (int i = 2; at && i < field; i++)
        at = strchr(at + 1, ' ');
    if (at)
        tpv_number(at + 1, 10, &value);
    return value;
}

double tpv_script_age(void)
{
    enum { PARENT = 4, START_TICKS = 22 };
    const uint64_t script = (uint64_t)getpgrp(); /* slurmd gives each a process group */
    const uint64_t started = process_field(script, START_TICKS);
    struct timespec now;
    char parent[32];

    tpv_file_text(parent, sizeof parent, "/proc/%d/comm", (int)process_field(script, PARENT));
    if (!started || strncmp(parent, "slurm", strlen("slurm")) != 0)
        return 0;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9 -
           (double)started / (double)sysconf(_SC_CLK_TCK);
}
