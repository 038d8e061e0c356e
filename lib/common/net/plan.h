/* What the leader tells a rank about its trial. */
#ifndef TPV_NET_PLAN_H
#define TPV_NET_PLAN_H

#include "common/config/settings.h"
#include "common/net/meeting.h"
#include "common/net/tcp.h"

/* Ranks in a row on nodes in a row. Every rank is sent every seat, so a list of them would make the
 * leader's work grow with the square of the job. */
struct tpv_seat_run {
    int32_t first_job_rank, first_node, per_node, nodes;
};

/* runs has room for one for each seat. Returns how many there are. */
int32_t tpv_seats_pack(const struct tpv_seat *seats, int size, struct tpv_seat_run *runs);

/* runs need not be aligned. */
void tpv_seats_unpack(const void *runs, int32_t count, struct tpv_seat *seats, int size);

/* On the wire, card_size ranks follow as int32_t, and then seat_runs runs. */
struct tpv_plan {
    tpv_check_set checks;
    uint64_t seed;
    double duration, seconds; /* of burn-in, and until the trial is ended */
    double expect_busbw;
    int32_t level, pairs, tp, pp;
    int32_t rank, size, job_size;
    int32_t card_size, seat_runs;
    int32_t drill_nodes[TPV_MAX_DRILLS];
    uint8_t any_shared;
    uint8_t crowded; /* another rank has the same card, or another MIG slice of it */
    uint8_t short_of_cpus;
    uint8_t one_host; /* all ranks of the job can talk over loopback */
    char address[TPV_ADDRESS_TEXT];
};

#endif
