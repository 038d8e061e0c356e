#include "tests/standins/cluster/nccl_comm.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char last_warning[1024];

static const char *text_of(const char *variable)
{
    const char *value = getenv(variable);

    return value ? value : "";
}

static bool holds(const char *setting)
{
    char name[128], line[1024];
    bool found = false;

    snprintf(name, sizeof name, "%.*s", (int)strcspn(setting, "="), setting);
    if (!*name || getenv(name))
        return *name && strcmp(text_of(name), setting + strlen(name) + 1) == 0;
    snprintf(line, sizeof line, "%s/etc/nccl.conf", text_of("TP_VALIDATE_SYSROOT"));

    FILE *file = fopen(line, "r");
    while (file && fscanf(file, "%1023s", line) == 1)
        found |= strcmp(line, setting) == 0;
    if (file)
        fclose(file);
    return found;
}

static bool is_in_force(const char *needs, const char *unless)
{
    return (!getenv(needs) || holds(text_of(needs))) && !holds(text_of(unless));
}

static void write_log(const char *warning)
{
    const bool sockets = holds("NCCL_IB_DISABLE=1") || holds("NCCL_NET=Socket") ||
                         !getenv("FAKE_NETWORK") || !is_in_force("FAKE_PLUGIN", "");
    FILE *log = fopen(text_of("NCCL_DEBUG_FILE"), "a"), *more = fopen(text_of("FAKE_LOG"), "r");

    if (!log)
        abort();
    fprintf(log, "node:1:1 [0] NCCL INFO Using network %s\n",
            sockets ? "Socket" : text_of("FAKE_NETWORK"));
    for (char line[1024]; more && fgets(line, sizeof line, more);)
        fprintf(log, "node:1:1 [0] %s", line);
    if (*warning)
        fprintf(log, "\nnode:1:1 [0] init.cc:1 NCCL WARN %s\n", warning);
    fclose(log);
    if (more)
        fclose(more);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    const int node = standin_number("FAKE_NODE", 0);
    const char *when = text_of("FAKE_FAULT");
    int here = 0;

    *comm = calloc(1, sizeof **comm);
    if (!*comm || nranks > MOST_RANKS)
        abort();
    **comm = (struct ncclComm){ commId, nranks, rank };
    for (int r = 0; r < nranks; r++)
        standin_send(*comm, r, &node, sizeof node);
    for (int r = 0, theirs; r < nranks; r++) {
        standin_receive(*comm, r, &theirs, sizeof theirs);
        here += theirs == node;
    }

    const bool strikes = *when && is_in_force("FAKE_IF", "FAKE_UNLESS") &&
                         (*when == 'a' ? here < nranks : here >= standin_number("FAKE_FAULT", 0));
    snprintf(last_warning, sizeof last_warning, "%s", strikes ? text_of("FAKE_ERROR") : "");
    write_log(last_warning);
    (*comm)->stuck = strikes;
    (*comm)->slow = (getenv("FAKE_SLOW_IF") || getenv("FAKE_SLOW_UNLESS")) &&
                    is_in_force("FAKE_SLOW_IF", "FAKE_SLOW_UNLESS");
    return last_warning[0] ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "%d-%ld", getpid(), now.tv_nsec);
    return ncclSuccess;
}

ncclResult_t ncclGetVersion(int *version)
{
    char text[4096] = "22705";
    Dl_info self;

    if (dladdr(last_warning, &self)) {
        char path[4096];

        snprintf(path, sizeof path, "%s.version", self.dli_fname);

        FILE *file = fopen(path, "r");
        if (file && (!fgets(text, sizeof text, file) || fclose(file) != 0))
            abort();
    }
    *version = standin_number("FAKE_NCCL_VERSION", (int)strtol(text, NULL, 10));
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclSystemError ? "unhandled system error" : "invalid usage";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return last_warning;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    *count = comm->size;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    (void)comm;
    return *asyncError = ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm,
                           ncclConfig_t *config)
{
    (void)comm, (void)color, (void)key, (void)newcomm, (void)config;
    return ncclInvalidUsage;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    free(comm);
    return ncclSuccess;
}
