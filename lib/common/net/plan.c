#include "common/net/plan.h"

#include <string.h>

/* Whether a node's ranks, which are all of `next`, carry on where `run` ends. */
static bool continues(const struct tpv_seat_run *run, const struct tpv_seat_run *next)
{
    return next->per_node == run->per_node && next->first_node == run->first_node + run->nodes &&
           next->first_job_rank == run->first_job_rank + run->nodes * run->per_node;
}

int32_t tpv_seats_pack(const struct tpv_seat *seats, int size, struct tpv_seat_run *runs)
{
    int32_t count = 0;

    for (int first = 0, end = 1; first < size; first = end++) {
        while (end < size && seats[end].node == seats[first].node &&
               seats[end].job_rank == seats[end - 1].job_rank + 1)
            end++;

        const struct tpv_seat_run next = { seats[first].job_rank, seats[first].node, end - first,
                                           1 };
        if (count > 0 && continues(&runs[count - 1], &next))
            runs[count - 1].nodes++;
        else
            runs[count++] = next;
    }
    return count;
}

void tpv_seats_unpack(const void *runs, int32_t count, struct tpv_seat *seats, int size)
{
    for (int i = 0, seated = 0; i < count; i++) {
        struct tpv_seat_run run;

        memcpy(&run, (const char *)runs + (size_t)i * sizeof run, sizeof run);
        for (int k = 0; k < run.nodes * run.per_node && seated < size; k++)
            seats[seated++] =
                (struct tpv_seat){ run.first_job_rank + k, run.first_node + k / run.per_node };
    }
}
