/* Nearly all of a card's free memory, as one run of pattern cells however many allocations it
 * took. The memory drill acts in here, beneath the checks. */
#ifndef TPV_RANK_CHECKS_DEVICE_REGION_H
#define TPV_RANK_CHECKS_DEVICE_REGION_H

#include "rank/checks/device/pass.h"
#include "rank/checks/run.h"

#define TPV_REGION_PIECES 256
#define TPV_REGION_ROOM (8 * TPV_GIB)

struct tpv_region {
    struct tpv_device *dev;
    size_t card_bytes, card_free; /* before any rank took its share */
    size_t bytes;
    struct tpv_tally *tally;
    int count;
    struct tpv_region_piece {
        void *memory;
        size_t offset, bytes;
    } pieces[TPV_REGION_PIECES];
};

/* Takes this rank's share of 96% of the free memory, or what it can get of that. Every rank of the
 * card calls it, and releases the region whether or not this succeeded. */
int tpv_region_claim(struct tpv_region *region, struct tpv_run *run, struct tpv_error *err);
void tpv_region_release(struct tpv_region *region);

/* Frees `room` bytes, which is cheap up to TPV_REGION_ROOM, and leaves the rest to the end of the
 * run. The driver is busy with freed memory long after the call returns: 134 GiB delays the start
 * of NCCL by 0.3 s. */
void tpv_region_release_late(struct tpv_region *region, size_t room, struct tpv_run *run);

/* Enqueues a pass over the region, or over at most `bytes` at its start. */
int tpv_region_pass(struct tpv_region *region, enum tpv_memory_action action,
                    struct tpv_memory_pattern pattern, struct tpv_error *err);
int tpv_region_pass_part(struct tpv_region *region, enum tpv_memory_action action,
                         struct tpv_memory_pattern pattern, size_t bytes, struct tpv_error *err);

/* Leaves a TPV_MEMORY_BLOCK pattern by writing one block and copying it over the rest. */
int tpv_region_spread(struct tpv_region *region, struct tpv_memory_pattern pattern,
                      struct tpv_error *err);

/* Waits for the passes. Returns 1 if one saw damage, which is then a finding; 0 if not; or -1. */
int tpv_region_report_damage(struct tpv_region *region, const char *pattern_name,
                             struct tpv_result *res, struct tpv_error *err);

#endif
