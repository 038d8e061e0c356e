/* The launcher behind tpv_config_set_bootstrap. */
#include "leader/control/launcher.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "tpvalidate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define READ_THE_LOG "Read the slurmd logs of the job's nodes."

static _Thread_local const tpv_bootstrap *given;

static int join(struct tpv_place *out, double deadline, struct tpv_error *err)
{
    *out = (struct tpv_place){ given->rank, given->size, given->local_rank };
    if (out->rank < 0 || out->rank >= out->size || out->local_rank < 0)
        return tpv_fail(err, TPV_ID_TASK_NUMBER,
                        "%s made this task rank %d of %d, and rank %d on its node", given->name,
                        out->rank, out->size, out->local_rank);
    if (given->join && given->join(given->arg, deadline - tpv_now()) < 0)
        return tpv_fail_with(err, TPV_ID_BOOTSTRAP, READ_THE_LOG,
                             "not every node has started its tasks");
    return 0;
}

static void node_of(int rank, char *out, size_t size)
{
    tpv_text_copy(out, size, given->node_of(given->arg, rank));
}

static int publish(const struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    char text[TPV_ADDRESS_TEXT + 64];

    (void)deadline;
    snprintf(text, sizeof text, "%" PRIx32 " %" PRIx64 " %" PRIx64 " %s", leader->port,
             leader->token[0], leader->token[1], leader->address);
    if (given->publish(given->arg, text) < 0)
        return tpv_fail_with(err, TPV_ID_BOOTSTRAP, READ_THE_LOG,
                             "rank 0 cannot publish its address through %s", given->name);
    return 0;
}

static int lookup(struct tpv_endpoint *leader, double deadline, struct tpv_error *err)
{
    const char *text = given->lookup(given->arg, deadline - tpv_now());
    char *rest;

    if (!text)
        return tpv_fail_with(err, TPV_ID_BOOTSTRAP, READ_THE_LOG, "%s never delivered its address",
                             given->name);
    leader->port = (uint32_t)strtoul(text, &rest, 16);
    leader->token[0] = strtoull(rest, &rest, 16);
    leader->token[1] = strtoull(rest, &rest, 16);
    tpv_text_copy(leader->address, sizeof leader->address, rest + strspn(rest, " "));
    return 0;
}

static void leave(void)
{
}

const struct tpv_launcher *tpv_launcher_of_caller(const tpv_bootstrap *bootstrap)
{
    static _Thread_local struct tpv_launcher launcher = { NULL,    join,   node_of,
                                                          publish, lookup, leave };

    given = bootstrap;
    launcher.name = bootstrap->name;
    return &launcher;
}
