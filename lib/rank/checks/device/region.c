#include "rank/checks/device/region.h"

#include "common/base/text.h"
#include "kernels/pattern.h"

#include <inttypes.h>
#include <stdlib.h>

/* The rest is for NCCL, which may be starting in another thread. */
#define TAKEN_PERCENT 96

#define INTEGRATED_BYTES TPV_GIB /* taking all of the host's memory would wake the OOM killer */
#define GRAIN (4 * TPV_KIB)

TPV_KERNEL_EACH("pattern", tpv_flip, struct tpv_flip_args)

static int read_card(struct tpv_region *region, struct tpv_error *err)
{
    struct tpv_device *dev = region->dev;

    if (tpv_pass_load(dev, TPV_MEMORY_WRITE, err) < 0 ||
        tpv_device_alloc(dev, sizeof *region->tally, (void **)&region->tally, err) < 0 ||
        tpv_device_set(dev, region->tally, 0, sizeof *region->tally, err) < 0)
        return -1;
    if (dev->testable_bytes) {
        region->card_free = region->card_bytes = dev->testable_bytes;
        return 0;
    }
    if (tpv_device_memory(dev, &region->card_free, &region->card_bytes, err) < 0)
        return -1;
    if (dev->integrated)
        region->card_free = region->card_bytes = TPV_MIN(region->card_free, INTEGRATED_BYTES);
    return 0;
}

/* An allocation fails when memory is fragmented, but also when someone else has just taken some.
 * Then smaller pieces must not use up the last of it. */
static bool leaves_room(const struct tpv_region *region, size_t bytes)
{
    const size_t room = region->card_free / 100 * (100 - TAKEN_PERCENT) / 2;
    size_t free_now = 0;
    size_t total = 0;
    struct tpv_error ignored;

    return tpv_device_memory(region->dev, &free_now, &total, &ignored) == 0 &&
           free_now >= bytes + room;
}

/* One allocation, and a second that can be freed by itself; or smaller ones, if need be. */
static int take(struct tpv_region *region, size_t wanted, struct tpv_error *err)
{
    const size_t smallest = TPV_MAX(wanted / TPV_REGION_PIECES / 2, GRAIN);
    size_t size = wanted > 2 * TPV_REGION_ROOM ? wanted - TPV_REGION_ROOM : wanted;
    bool refused = false;

    err->id = TPV_ID_GPU_MEMORY_SHORT;
    while (region->count < TPV_REGION_PIECES) {
        struct tpv_region_piece *piece = &region->pieces[region->count];

        piece->offset = region->bytes;
        piece->bytes = TPV_MIN(size, wanted - region->bytes) / GRAIN * GRAIN;
        if (piece->bytes < smallest)
            break;
        if ((!refused || leaves_room(region, piece->bytes)) &&
            tpv_device_alloc(region->dev, piece->bytes, &piece->memory, err) == 0) {
            region->bytes += piece->bytes;
            region->count++;
        } else {
            refused = true;
            size = piece->bytes / 2;
        }
    }
    if (region->count > 0)
        return 0;
    if (err->id != TPV_ID_GPU_MEMORY_SHORT)
        return -1;
    return tpv_fail_with(err, TPV_ID_GPU_MEMORY_SHORT,
                         "End the processes that hold the GPU's memory.",
                         "the test wanted %s of the GPU's memory and obtained none; %s is free",
                         TPV_SIZE(wanted), TPV_SIZE(region->card_free));
}

int tpv_region_claim(struct tpv_region *region, struct tpv_run *run, struct tpv_error *err)
{
    *region = (struct tpv_region){ .dev = run->dev };

    /* The least that any rank saw, before any of them takes its share. */
    const int status = read_card(region, err);
    int64_t negated = status < 0 ? INT64_MIN : -(int64_t)region->card_free;

    if (tpv_team_max(&run->card_team, &negated, 1, err) < 0 || status < 0)
        return -1;
    region->card_free = (size_t)-negated;
    return take(region, region->card_free / 100 * TAKEN_PERCENT / (size_t)run->card_team.size, err);
}

void tpv_region_release(struct tpv_region *region)
{
    while (region->count > 0)
        tpv_device_free(region->dev, region->pieces[--region->count].memory);
    if (region->tally)
        tpv_device_free(region->dev, region->tally);
    region->tally = NULL;
}

static void release_copy(void *region)
{
    tpv_region_release(region);
    free(region);
}

void tpv_region_release_late(struct tpv_region *region, size_t room, struct tpv_run *run)
{
    struct tpv_region *copy = malloc(sizeof *copy);
    struct tpv_error ignored;

    if (!copy) {
        tpv_region_release(region);
        return;
    }
    for (size_t freed = 0; region->count > 0 && freed < room;) {
        const struct tpv_region_piece *last = &region->pieces[--region->count];

        tpv_device_free(region->dev, last->memory);
        freed += last->bytes;
    }
    *copy = *region;
    tpv_run_defer(run, copy, copy, release_copy, &ignored); /* which on failure releases it */
}

/* The drill's bit loses whatever was just written to it. */
static int after_writing(const struct tpv_region *region, struct tpv_error *err)
{
    const struct tpv_region_piece *last = &region->pieces[region->count - 1];
    const struct tpv_flip_args weak = { .count = 1,
                                        .byte = (uint8_t *)last->memory + last->bytes / 3 * 2,
                                        .mask = 0x10 };

    return region->dev->weak_bit ? tpv_flip(region->dev, &weak, err) : 0;
}

static int pass_piece(const struct tpv_region *region, const struct tpv_region_piece *piece,
                      enum tpv_memory_action action, struct tpv_memory_pattern pattern,
                      size_t bytes, struct tpv_error *err)
{
    const struct tpv_memory_args args = {
        .count = TPV_MIN(piece->bytes, bytes) / sizeof(struct tpv_cell),
        .cells = piece->memory,
        .first = piece->offset / sizeof(struct tpv_cell),
        .tally = region->tally,
        .pattern = pattern,
    };

    return tpv_pass(region->dev, action, &args, err);
}

int tpv_region_pass_part(struct tpv_region *region, enum tpv_memory_action action,
                         struct tpv_memory_pattern pattern, size_t bytes, struct tpv_error *err)
{
    for (int i = 0; i < region->count && region->pieces[i].offset < bytes; i++) {
        const struct tpv_region_piece *piece = &region->pieces[i];

        if (pass_piece(region, piece, action, pattern, bytes - piece->offset, err) < 0)
            return -1;
    }
    return action == TPV_MEMORY_VERIFY ? 0 : after_writing(region, err);
}

int tpv_region_pass(struct tpv_region *region, enum tpv_memory_action action,
                    struct tpv_memory_pattern pattern, struct tpv_error *err)
{
    return tpv_region_pass_part(region, action, pattern, region->bytes, err);
}

int tpv_region_spread(struct tpv_region *region, struct tpv_memory_pattern pattern,
                      struct tpv_error *err)
{
    for (int i = 0; i < region->count; i++) {
        const struct tpv_region_piece *piece = &region->pieces[i];

        if (pass_piece(region, piece, TPV_MEMORY_WRITE, pattern, TPV_MEMORY_PERIOD, err) < 0)
            return -1;
        for (size_t done = TPV_MEMORY_PERIOD; done < piece->bytes; done *= 2)
            if (tpv_device_copy(region->dev, (char *)piece->memory + done, piece->memory,
                                TPV_MIN(done, piece->bytes - done), err) < 0)
                return -1;
    }
    return after_writing(region, err);
}

static uintptr_t address_of(const struct tpv_region *region, size_t offset)
{
    int i = region->count - 1;

    while (i > 0 && region->pieces[i].offset > offset)
        i--;
    return (uintptr_t)region->pieces[i].memory + (offset - region->pieces[i].offset);
}

int tpv_region_report_damage(struct tpv_region *region, const char *pattern_name,
                             struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_tally tally;

    if (tpv_device_read(region->dev, &tally, region->tally, sizeof tally, err) < 0)
        return -1;
    if (tally.wrong == 0)
        return 0;
    tpv_result_add(
        res,
        TPV_FINDING(
            TPV_ID_WRONG_DATA,
            .remedy = "Reset the GPU, which remaps bad rows, and test it again. Replace it if the "
                      "fault returns.",
            .evidence = { TPV_FIGURE("wrong_words", tally.wrong),
                          TPV_FIGURE("tested_bytes", region->bytes) }),
        "memory does not hold %s: %s of %s tested; first bad address 0x%" PRIxPTR, pattern_name,
        tpv_damage_text(&tally).text, TPV_SIZE(region->bytes),
        address_of(region, tpv_damage_offset(&tally)));
    return 1;
}
