/* Something that a run has to tell: what, of whom, on what evidence, and what to do. */
#ifndef TPV_MODEL_FINDING_H
#define TPV_MODEL_FINDING_H

#include "common/base/error.h"
#include "common/base/pool.h"

#include <stdarg.h>

#define TPV_MAX_EVIDENCE 4

struct tpv_ranks {
    const int *at;
    int count;
};

struct tpv_names {
    const char **at;
    int count;
};

/* A measured value. Its name is lower_snake_case, and ends in its unit. */
struct tpv_figure {
    const char *name;
    double value;
};
#define TPV_FIGURE(name, value)                                                                    \
    {                                                                                              \
        name, (double)(value)                                                                      \
    }

/* Whom a finding names, as one rank sees it. */
enum tpv_scope {
    TPV_SCOPE_GPU,  /* this rank, its GPU and its node */
    TPV_SCOPE_LINK, /* those, and the peer's */
    TPV_SCOPE_NODE, /* this node */
    TPV_SCOPE_JOB,  /* nobody */
};

struct tpv_finding {
    enum tpv_id id;
    enum tpv_verdict verdict; /* left out, it is the catalogue's */
    const char *remedy;       /* likewise; a sentence or two */
    const char *check;   /* a check's name, "bootstrap", "baseline" or "report"; else "launch" */
    const char *message; /* a clause in lower case */
    struct tpv_figure evidence[TPV_MAX_EVIDENCE];

    /* A rank gives scope and peer, from which the leader fills in the culprits. The report adds
     * each rank's node and GPU. */
    enum tpv_scope scope;
    int peer; /* its rank in the job */
    struct tpv_ranks ranks, suspects;
    struct tpv_names nodes, gpus, adapters, switches;
};

/* TPV_FINDING(TPV_ID_ECC, .evidence = { TPV_FIGURE("errors", count) }) */
#define TPV_FINDING(...) (&(struct tpv_finding){ .id = __VA_ARGS__ })
#define TPV_ONE_NAME(name) ((struct tpv_names){ (const char *[]){ name }, 1 })

/* It borrows the error's remedy. */
#define TPV_ERROR_FINDING(error, ...)                                                              \
    TPV_FINDING((error)->id, .verdict = (error)->verdict, .remedy = (error)->remedy, __VA_ARGS__)

/* Every finding comes from here: the draft, completed from the catalogue, with its message and with
 * copies in the pool of all that it points to. */
__attribute__((format(printf, 3, 0))) struct tpv_finding
tpv_finding_emit(struct tpv_pool *pool, const struct tpv_finding *draft, const char *format,
                 va_list args);

bool tpv_ranks_have(struct tpv_ranks ranks, int rank);
bool tpv_names_have(struct tpv_names names, const char *name);

#endif
