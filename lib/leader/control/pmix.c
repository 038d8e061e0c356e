#include "leader/control/launcher.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <dlfcn.h>
#include <pmix.h>

#define LEAVE_SECONDS 2.0
#define RETRY_SECONDS 0.05

/* PMIx is one per process, and a call that never returns keeps using this. */
static struct {
    pmix_proc_t self;
    struct tpv_place place;
    unsigned validations; /* each has a key of its own */
    bool joined, stuck;

    pmix_key_t key;
    double deadline;
    struct tpv_endpoint leader;
    pmix_status_t status;
} pmix;

#define CALLS(X) X(Init) X(Finalize) X(Get) X(Get_nb) X(Put) X(Commit) X(Error_string)

static struct {
#define MEMBER(name) __typeof__(PMIx_##name) *name;
    CALLS(MEMBER)
#undef MEMBER
} calls;

/* Global, since PMIx's components look for its symbols. */
static int load(struct tpv_error *err)
{
    void *library = dlopen(TPV_PMIX_LIBDIR "/libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);

    if (!library)
        library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);

    bool whole = library;
#define RESOLVE(name) whole = whole && (*(void **)&calls.name = dlsym(library, "PMIx_" #name));
    CALLS(RESOLVE)
#undef RESOLVE
    if (whole)
        return 0;
    return tpv_fail_with(err, TPV_ID_PMIX,
                         "Install PMIx's library on this node, or use srun --tp-validate.",
                         "cannot load PMIx: %s", dlerror());
}

/* PMIX_VALUE_RELEASE calls other functions in each release. These values are numbers or strings. */
static void release(pmix_value_t *value)
{
    if (value->type == PMIX_STRING)
        free(value->data.string);
    free(value);
}

static struct timespec wall_time(double deadline)
{
    struct timespec time;

    clock_gettime(CLOCK_REALTIME, &time);
    const long long ms = time.tv_nsec / 1000000 + (long long)tpv_poll_ms(deadline);
    time.tv_sec += (time_t)(ms / 1000);
    time.tv_nsec = (long)(ms % 1000 * 1000000);
    return time;
}

/* PMIx's calls have no deadline that can be relied on, so each runs in a thread of its own. */
static pmix_status_t bounded(void *(*call)(void *), double deadline)
{
    pthread_t thread;

    if (pmix.stuck)
        return PMIX_ERR_TIMEOUT;
    pmix.deadline = deadline;
    if (pthread_create(&thread, NULL, call, NULL) != 0)
        return PMIX_ERR_OUT_OF_RESOURCE;
    do {
        const struct timespec until = wall_time(deadline + 1);

        if (pthread_timedjoin_np(thread, NULL, &until) == 0)
            return pmix.status;
    } while (tpv_now() < deadline + 1);
    pthread_detach(thread);
    pmix.stuck = true;
    return PMIX_ERR_TIMEOUT;
}

static pmix_status_t get(pmix_rank_t rank, const char *key, const pmix_info_t *info,
                         pmix_value_t **out)
{
    pmix_proc_t proc = pmix.self;
    pmix_key_t whole_key; /* as release 3 declares it */

    proc.rank = rank;
    tpv_text_copy(whole_key, sizeof whole_key, key);
    return calls.Get(&proc, whole_key, info, info ? 1 : 0, out);
}

static void get_number(pmix_rank_t rank, const char *key, int *out)
{
    pmix_value_t *value;

    if (pmix.status != PMIX_SUCCESS || (pmix.status = get(rank, key, NULL, &value)) != PMIX_SUCCESS)
        return;
    *out = value->type == PMIX_UINT16 ? value->data.uint16 : (int)value->data.uint32;
    release(value);
}

static void *join(void *unused)
{
    pmix.status = calls.Init(&pmix.self, NULL, 0);
    pmix.joined = pmix.status == PMIX_SUCCESS;
    pmix.place.rank = (int)pmix.self.rank;
    get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &pmix.place.size);
    get_number(pmix.self.rank, PMIX_LOCAL_RANK, &pmix.place.local_rank);
    return unused;
}

static void *put(void *unused)
{
    pmix_value_t value = { .type = PMIX_BYTE_OBJECT,
                           .data.bo = { .bytes = (char *)&pmix.leader,
                                        .size = sizeof pmix.leader } };

    pmix.status = calls.Put(PMIX_GLOBAL, pmix.key, &value);
    if (pmix.status == PMIX_SUCCESS)
        pmix.status = calls.Commit();
    return unused;
}

/* Freed by whoever is last: the answer may come long after we have given up on it. */
struct request {
    atomic_int holders;
    sem_t answered;
    pmix_status_t status;
    struct tpv_endpoint leader;
    pmix_proc_t owner;
    pmix_key_t key;
};

static void let_go(struct request *request)
{
    if (--request->holders == 0)
        free(request);
}

static void take_answer(pmix_status_t status, pmix_value_t *value, void *arg)
{
    struct request *request = arg;

    if (status == PMIX_SUCCESS && (!value || value->type != PMIX_BYTE_OBJECT ||
                                   value->data.bo.size != sizeof request->leader))
        status = PMIX_ERR_TYPE_MISMATCH;
    if (status == PMIX_SUCCESS)
        memcpy(&request->leader, value->data.bo.bytes, sizeof request->leader);
    request->status = status;
    sem_post(&request->answered);
    let_go(request);
}

static pmix_status_t ask(double deadline)
{
    struct request *request = malloc(sizeof *request);
    int waited;

    if (!request)
        return PMIX_ERR_NOMEM;
    *request = (struct request){ .holders = 2, .owner = pmix.self };
    request->owner.rank = 0;
    memcpy(request->key, pmix.key, sizeof pmix.key);
    sem_init(&request->answered, 0, 0);

    pmix_status_t status =
        calls.Get_nb(&request->owner, request->key, NULL, 0, take_answer, request);
    if (status != PMIX_SUCCESS) {
        free(request);
        return status;
    }
    do {
        const struct timespec until = wall_time(deadline);

        waited = sem_timedwait(&request->answered, &until);
    } while (waited < 0 && tpv_now() < deadline);
    status = waited < 0 ? PMIX_ERR_TIMEOUT : request->status;
    if (status == PMIX_SUCCESS)
        pmix.leader = request->leader;
    let_go(request);
    return status;
}

/* The leader's node may not have started its part of the step yet, which is an error at first. */
static void *fetch(void *unused)
{
    while ((pmix.status = ask(pmix.deadline)) != PMIX_SUCCESS &&
           tpv_now() + RETRY_SECONDS < pmix.deadline)
        tpv_sleep(RETRY_SECONDS);
    return unused;
}

static void *leave(void *unused)
{
    pmix.status = calls.Finalize(NULL, 0);
    return unused;
}

/* A client that dies in its handshake makes the server of PMIx 4.2 or 5.0 free the rank's record
 * twice, and its slurmstepd then hangs for ever. So the signals that end a job wait. */
static pmix_status_t join_undisturbed(double deadline)
{
    sigset_t endings, before;

    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    pthread_sigmask(SIG_BLOCK, &endings, &before);
    const pmix_status_t status = bounded(join, deadline);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

static void leave_step(void)
{
    if (!pmix.stuck && pmix.joined)
        bounded(leave, tpv_now() + LEAVE_SECONDS);
    pmix.joined = false;
}

static int join_step(struct tpv_place *out, double deadline, struct tpv_error *err)
{
    if (load(err) < 0)
        return -1;

    const pmix_status_t status = join_undisturbed(deadline);

    if (status != PMIX_SUCCESS) {
        leave_step();
        return tpv_fail_with(err, status == PMIX_ERR_TIMEOUT ? TPV_ID_BOOTSTRAP : TPV_ID_PMIX,
                             pmix.validations ? "Call tpv_validate only once in each task."
                                              : tpv_ids[TPV_ID_PMIX].remedy,
                             "cannot join the step through PMIx: %s", calls.Error_string(status));
    }
    snprintf(pmix.key, sizeof pmix.key, "tpv.leader.%u", pmix.validations++);
    *out = pmix.place;
    return 0;
}

static void node_of(int rank, char *out, size_t size)
{
    const pmix_info_t local_only = { .key = PMIX_OPTIONAL,
                                     .value = { .type = PMIX_BOOL, .data.flag = true } };
    pmix_value_t *value;

    out[0] = '\0';
    if (pmix.stuck || get((pmix_rank_t)rank, PMIX_HOSTNAME, &local_only, &value) != PMIX_SUCCESS)
        return;
    if (value->type == PMIX_STRING)
        tpv_text_copy(out, size, value->data.string);
    release(value);
}

static int publish(const struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    pmix.leader = *leader;

    const pmix_status_t status = bounded(put, deadline);
    if (status == PMIX_SUCCESS)
        return 0;
    return tpv_fail_with(err, TPV_ID_BOOTSTRAP, "Read the slurmd log of the first node.",
                         "rank 0 cannot publish its address through PMIx: %s",
                         calls.Error_string(status));
}

static int lookup(struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    const pmix_status_t status = bounded(fetch, deadline);

    if (status == PMIX_SUCCESS) {
        *leader = pmix.leader;
        leader->address[sizeof leader->address - 1] = '\0';
        return 0;
    }
    return tpv_fail_with(err, TPV_ID_BOOTSTRAP, "Read the slurmd log of the first node.",
                         "PMIx never delivered its address (%s)", calls.Error_string(status));
}

const struct tpv_launcher tpv_launcher_pmix = { "pmix",  join_step, node_of,
                                                publish, lookup,    leave_step };
