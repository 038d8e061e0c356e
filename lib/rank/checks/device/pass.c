#include "rank/checks/device/pass.h"

#include "common/base/text.h"

#include <inttypes.h>

void tpv_pass_on_host(enum tpv_memory_action action, const struct tpv_memory_args *args)
{
    const struct tpv_memory_args local = *args; /* which the stores cannot alias */
    const struct tpv_cell unread = { 0 };

    for (uint64_t i = 0; i < local.count; i++)
        tpv_memory_visit(&local, action, i, action == TPV_MEMORY_WRITE ? unread : local.cells[i]);
}

static void write_on_host(const void *args)
{
    tpv_pass_on_host(TPV_MEMORY_WRITE, args);
}

static void verify_on_host(const void *args)
{
    tpv_pass_on_host(TPV_MEMORY_VERIFY, args);
}

static void invert_on_host(const void *args)
{
    tpv_pass_on_host(TPV_MEMORY_INVERT, args);
}

#define ARGS_SIZE sizeof(struct tpv_memory_args)

static const struct tpv_kernel kernels[] = {
    [TPV_MEMORY_WRITE] = { "stress", "tpv_memory_write", ARGS_SIZE, write_on_host },
    [TPV_MEMORY_VERIFY] = { "stress", "tpv_memory_verify", ARGS_SIZE, verify_on_host },
    [TPV_MEMORY_INVERT] = { "stress", "tpv_memory_invert", ARGS_SIZE, invert_on_host },
};

int tpv_pass_load(struct tpv_device *dev, enum tpv_memory_action action, struct tpv_error *err)
{
    return tpv_device_load(dev, &kernels[action], err);
}

int tpv_pass(struct tpv_device *dev, enum tpv_memory_action action,
             const struct tpv_memory_args *args, struct tpv_error *err)
{
    const uint64_t tile = (uint64_t)TPV_MEMORY_THREADS * TPV_MEMORY_DEPTH;
    const struct tpv_grid grid = { .blocks = (unsigned)((args->count + tile - 1) / tile),
                                   .threads = TPV_MEMORY_THREADS };

    return tpv_device_launch(dev, &kernels[action], grid, args, err);
}

struct tpv_damage_text tpv_damage_text(const struct tpv_tally *tally)
{
    const uint64_t sampled = tally->index * sizeof(uint64_t);
    struct tpv_damage_text out = { "" };

    if (tally->wrong == 1)
        tpv_text_append(out.text, sizeof out.text, "a wrong word");
    else
        tpv_text_append(out.text, sizeof out.text, "%s%llu wrong words, the first",
                        tally->wrong >= TPV_MEMORY_MOST_WRONG ? "at least " : "", tally->wrong);
    tpv_text_append(out.text, sizeof out.text, " at offset 0x%" PRIx64 " (",
                    tpv_damage_offset(tally));
    if (sampled != tpv_damage_offset(tally))
        tpv_text_append(out.text, sizeof out.text, "at 0x%" PRIx64 " ", sampled);
    tpv_text_append(out.text, sizeof out.text, "read 0x%016" PRIx64 ", expected 0x%016" PRIx64 ")",
                    tally->got, tally->expected);
    return out;
}
