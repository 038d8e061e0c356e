#include "rank/checks/p2p/launch_count.h"

#include "common/base/text.h"

int tpv_ledger_open(struct tpv_ledger *ledger, struct tpv_comm *comm, struct tpv_error *err)
{
    *ledger = (struct tpv_ledger){ .comm = comm };
    return tpv_peer_count_runs(comm, ledger->before, err);
}

const char *tpv_ledger_enter(struct tpv_ledger *ledger, unsigned times)
{
    ledger->due[tpv_peer_last(ledger->comm)] += times;
    return tpv_peer_algorithm_name(tpv_peer_last(ledger->comm));
}

int tpv_ledger_close(const struct tpv_ledger *ledger, struct tpv_result *res, struct tpv_error *err)
{
    static const char *const metrics[] = { "push_calls", "two_shot_push_calls", "one_shot_calls",
                                           "two_shot_calls" };
    uint32_t after[TPV_AR_ALGORITHMS];
    char names[64] = "";

    if (tpv_peer_count_runs(ledger->comm, after, err) < 0)
        return -1;
    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++) {
        const uint32_t ran = after[a] - ledger->before[a];

        if (ran != ledger->due[a])
            tpv_result_wrong(res, "the %s kernel ran %u times instead of %u",
                             tpv_peer_algorithm_name(a), ran, ledger->due[a]);
        if (ran > 0)
            tpv_text_append(names, sizeof names, "%s%s", *names ? ", " : "",
                            tpv_peer_algorithm_name(a));
        tpv_result_metric(res, metrics[a], ran, TPV_FOLD_MAX);
    }
    tpv_result_note(res, "%d ranks ran %s", ledger->comm->team.size, names);
    return 0;
}
