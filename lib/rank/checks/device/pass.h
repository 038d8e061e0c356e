/* One pass of a pattern over one buffer. */
#ifndef TPV_RANK_CHECKS_DEVICE_PASS_H
#define TPV_RANK_CHECKS_DEVICE_PASS_H

#include "kernels/memory.h"
#include "rank/device/device.h"

/* Loading needs device memory, so it comes before a test takes all there is. */
int tpv_pass_load(struct tpv_device *dev, enum tpv_memory_action action, struct tpv_error *err);

int tpv_pass(struct tpv_device *dev, enum tpv_memory_action action,
             const struct tpv_memory_args *args, struct tpv_error *err);

/* The same by the CPU, on host memory. */
void tpv_pass_on_host(enum tpv_memory_action action, const struct tpv_memory_args *args);

/* "2 wrong words, the first at offset 0x1f8 (read 0x..., expected 0x...)" */
struct tpv_damage_text {
    char text[192];
};
struct tpv_damage_text tpv_damage_text(const struct tpv_tally *tally);

static inline uint64_t tpv_damage_offset(const struct tpv_tally *tally)
{
    return ~tally->first_inverted * sizeof(uint64_t);
}

#endif
