#include "bootstrap/pmix.h"

#include "core/clock.h"
#include "core/text.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <pmix.h>

#define LEAVE_SECONDS 2.0
#define RETRY_SECONDS 0.05

/* PMIx is one per process, and a call that never returns keeps using this. */
static struct {
    pmix_proc_t self;
    struct tpv_pmix_place place;
    unsigned validations; /* each has keys of its own */
    bool joined, stuck;

    char key[PMIX_MAX_KEYLEN];
    int owner;
    double deadline;
    unsigned char value[sizeof(struct tpv_endpoint)];
    size_t bytes;
    pmix_status_t status;
} pmix;

bool tpv_pmix_offered(void)
{
    return getenv("PMIX_NAMESPACE") && getenv("PMIX_RANK");
}

/* PMIx's calls have no deadline that can be relied on, so each runs in a thread of its own. */
static pmix_status_t bounded(void *(*call)(void *), double deadline)
{
    struct timespec until;
    pthread_t thread;

    if (pmix.stuck)
        return PMIX_ERR_TIMEOUT;
    pmix.deadline = deadline;
    if (pthread_create(&thread, NULL, call, NULL) != 0)
        return PMIX_ERR_OUT_OF_RESOURCE;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += tpv_poll_ms(deadline) / 1000 + 2;
    if (pthread_timedjoin_np(thread, NULL, &until) == 0)
        return pmix.status;
    pthread_detach(thread);
    pmix.stuck = true;
    return PMIX_ERR_TIMEOUT;
}

static pmix_status_t get(pmix_rank_t rank, const char *key, const pmix_info_t *info,
                         pmix_value_t **out)
{
    pmix_proc_t proc = pmix.self;

    proc.rank = rank;
    return PMIx_Get(&proc, key, info, info ? 1 : 0, out);
}

static void get_number(pmix_rank_t rank, const char *key, int *out)
{
    pmix_value_t *value;

    if (pmix.status != PMIX_SUCCESS || (pmix.status = get(rank, key, NULL, &value)) != PMIX_SUCCESS)
        return;
    *out = value->type == PMIX_UINT16 ? value->data.uint16 : (int)value->data.uint32;
    PMIX_VALUE_RELEASE(value);
}

static void *join(void *unused)
{
    pmix.status = PMIx_Init(&pmix.self, NULL, 0);
    pmix.joined = pmix.status == PMIX_SUCCESS;
    pmix.place.rank = (int)pmix.self.rank;
    get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, &pmix.place.size);
    get_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, &pmix.place.local_size);
    get_number(pmix.self.rank, PMIX_LOCAL_RANK, &pmix.place.local_rank);
    return unused;
}

static void *put(void *unused)
{
    pmix_value_t value = { .type = PMIX_BYTE_OBJECT,
                           .data.bo = { .bytes = (char *)pmix.value, .size = pmix.bytes } };

    pmix.status = PMIx_Put(PMIX_GLOBAL, pmix.key, &value);
    if (pmix.status == PMIX_SUCCESS)
        pmix.status = PMIx_Commit();
    return unused;
}

/* The owner's node may not have started its part of the step yet, which is an error at first. */
static void *fetch(void *unused)
{
    pmix_info_t limit = { .key = PMIX_TIMEOUT, .value.type = PMIX_INT };
    pmix_value_t *value;

    for (;;) {
        limit.value.data.integer = tpv_poll_ms(pmix.deadline) / 1000 + 1;
        pmix.status = get((pmix_rank_t)pmix.owner, pmix.key, &limit, &value);
        if (pmix.status == PMIX_SUCCESS)
            break;
        if (tpv_now() + RETRY_SECONDS > pmix.deadline)
            return unused;
        tpv_sleep(RETRY_SECONDS);
    }
    if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size == pmix.bytes)
        memcpy(pmix.value, value->data.bo.bytes, pmix.bytes);
    else
        pmix.status = PMIX_ERR_TYPE_MISMATCH;
    PMIX_VALUE_RELEASE(value);
    return unused;
}

static void *leave(void *unused)
{
    pmix.status = PMIx_Finalize(NULL, 0);
    return unused;
}

/* Publishes a value where owner is this rank, and fetches it elsewhere. */
static pmix_status_t exchange(int owner, const char *name, void *data, size_t bytes,
                              double deadline)
{
    if (pmix.stuck)
        return PMIX_ERR_TIMEOUT;
    snprintf(pmix.key, sizeof pmix.key, "tpv.%u.%s", pmix.validations, name);
    pmix.owner = owner;
    pmix.bytes = bytes;
    memcpy(pmix.value, data, bytes);

    const pmix_status_t status = bounded(owner == pmix.place.rank ? put : fetch, deadline);
    if (status == PMIX_SUCCESS)
        memcpy(data, pmix.value, bytes);
    return status;
}

/* srun's address, as this node's slurmd saw it. */
static void launcher_address(char *out)
{
    const char *address = getenv("SLURM_LAUNCH_NODE_IPADDR");

    memset(out, 0, TPV_ADDRESS_TEXT);
    tpv_text_copy(out, TPV_ADDRESS_TEXT, address ? address : TPV_LOOPBACK);
}

static bool spans_nodes(void)
{
    return pmix.place.local_size < pmix.place.size;
}

int tpv_pmix_join(struct tpv_pmix_place *out, double deadline, struct tpv_error *err)
{
    const pmix_status_t status = bounded(join, deadline);
    char launcher[TPV_ADDRESS_TEXT];

    if (status != PMIX_SUCCESS) {
        tpv_pmix_leave();
        return tpv_fail(err, status == PMIX_ERR_TIMEOUT ? TPV_FAIL : TPV_SETUP,
                        "Check that srun --mpi=list shows pmix, and that tp-validate's libpmix "
                        "suits Slurm's.",
                        "cannot join the step through PMIx: %s", PMIx_Error_string(status));
    }
    pmix.validations++;
    *out = pmix.place;
    if (spans_nodes() && out->rank == out->size - 1) {
        launcher_address(launcher);
        exchange(out->rank, "launcher", launcher, sizeof launcher, deadline);
    }
    return 0;
}

int tpv_pmix_choose_address(const char *interface, char *out, double deadline,
                            struct tpv_error *err)
{
    char launcher[TPV_ADDRESS_TEXT];

    tpv_text_copy(out, TPV_ADDRESS_TEXT, TPV_LOOPBACK);
    if (!spans_nodes())
        return 0;
    if (interface[0] && !tpv_net_address_of_interface(interface, out))
        return tpv_fail(err, TPV_SETUP, "Give --interface one that every node can reach.",
                        "the first node has no interface \"%s\" with an address", interface);
    if (interface[0])
        return 0;

    /* Every node reaches srun, so the way to it is on a network that they share. Where srun runs on
     * this very node it may seem to be on loopback, and only another node knows better. */
    launcher_address(launcher);
    if (tpv_net_is_loopback(launcher))
        exchange(pmix.place.size - 1, "launcher", launcher, sizeof launcher, deadline);
    launcher[sizeof launcher - 1] = '\0';
    if (tpv_net_is_loopback(launcher) || tpv_net_address_toward(launcher, out))
        return 0;
    return tpv_fail(err, TPV_SETUP, "Give --interface one that every node can reach.",
                    "the first node has no route to srun's address, %s", launcher);
}

void tpv_pmix_node_of(int rank, char *out, size_t size)
{
    const pmix_info_t local_only = { .key = PMIX_OPTIONAL,
                                     .value = { .type = PMIX_BOOL, .data.flag = true } };
    pmix_value_t *value;

    out[0] = '\0';
    if (pmix.stuck || get((pmix_rank_t)rank, PMIX_HOSTNAME, &local_only, &value) != PMIX_SUCCESS)
        return;
    if (value->type == PMIX_STRING)
        tpv_text_copy(out, size, value->data.string);
    PMIX_VALUE_RELEASE(value);
}

int tpv_pmix_publish(const struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    struct tpv_endpoint copy = *leader;
    const pmix_status_t status = exchange(0, "leader", &copy, sizeof copy, deadline);

    if (status == PMIX_SUCCESS)
        return 0;
    return tpv_fail(err, TPV_FAIL, "Read the slurmd log of the first node.",
                    "rank 0 cannot publish its address through PMIx: %s",
                    PMIx_Error_string(status));
}

int tpv_pmix_lookup(struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    memset(leader, 0, sizeof *leader);

    const pmix_status_t status = exchange(0, "leader", leader, sizeof *leader, deadline);
    leader->address[sizeof leader->address - 1] = '\0';
    if (status == PMIX_SUCCESS)
        return 0;
    return tpv_fail(err, TPV_FAIL, "Read the slurmd log of the first node.",
                    "PMIx never delivered its address (%s)", PMIx_Error_string(status));
}

void tpv_pmix_leave(void)
{
    if (!pmix.stuck && pmix.joined)
        bounded(leave, tpv_now() + LEAVE_SECONDS);
    pmix.joined = false;
}
