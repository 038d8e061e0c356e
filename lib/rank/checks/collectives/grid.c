#include "rank/checks/collectives/grid.h"

/* Leaves a tail after every vector width. */
#define ODD_COUNT 1031

bool tpv_sweep_at_full_speed(const struct tpv_run *run)
{
    return !run->dev->small_work && !run->any_shared;
}

static void add(struct tpv_sweep_grid *grid, int kind, int type, int reduction, size_t bytes)
{
    grid->cases[grid->count++] =
        (struct tpv_sweep_case){ (enum tpv_op_kind)kind, (enum tpv_dtype)type,
                                 (enum tpv_reduction)reduction, bytes };
}

static void plan_mixed(enum tpv_level level, bool fp8, struct tpv_sweep_grid *grid)
{
    const int last_type = level == TPV_QUICK ? TPV_BF16 : fp8 ? TPV_E5M2 : TPV_U8;

    for (int type = TPV_F32; type <= last_type; type++) {
        const size_t bytes = ODD_COUNT * tpv_dtype_size((enum tpv_dtype)type);

        for (int reduction = TPV_SUM; reduction <= TPV_MAXIMUM; reduction++) {
            if (level > TPV_QUICK || reduction == TPV_SUM || reduction == TPV_MAXIMUM)
                add(grid, TPV_ALLREDUCE, type, reduction, bytes);
            if (level > TPV_QUICK || reduction == TPV_SUM)
                add(grid, TPV_REDUCESCATTER, type, reduction, bytes);
        }
        add(grid, TPV_ALLGATHER, type, TPV_SUM, bytes);
        add(grid, TPV_BROADCAST, type, TPV_SUM, bytes);
    }
}

static size_t largest(const struct tpv_run *run, int kind)
{
    const enum tpv_level level = run->settings->level;

    /* Below this size NCCL keeps to its rings, and no sum would pass through an NVSwitch. */
    if (level == TPV_QUICK && kind == TPV_ALLREDUCE && run->size > 2 &&
        tpv_sweep_at_full_speed(run))
        return 16 * TPV_MIB;
    if (level == TPV_QUICK)
        return TPV_MIB;
    if (tpv_sweep_at_full_speed(run))
        return level == TPV_DEEP ? TPV_GIB : 256 * TPV_MIB;
    return kind == TPV_ALLREDUCE || level == TPV_DEEP ? 16 * TPV_MIB : TPV_MIB;
}

/* Sites know their bus bandwidth from messages of a gigabyte or more. */
static size_t size_for_floor(const struct tpv_run *run)
{
    if (run->settings->expect_busbw <= 0 || run->nodes == 1 || run->retest)
        return 0;
    return tpv_sweep_at_full_speed(run) ? TPV_GIB : 16 * TPV_MIB;
}

static size_t growth(const struct tpv_run *run)
{
    if (run->settings->level == TPV_DEEP)
        return 2;
    return run->settings->level == TPV_STANDARD && tpv_sweep_at_full_speed(run) ? 4 : 16;
}

void tpv_sweep_plan(const struct tpv_run *run, bool fp8, struct tpv_sweep_grid *grid)
{
    /* The largest size is in fp32, as in nccl-tests; those below it take the types in turn. */
    static const enum tpv_dtype types[] = { TPV_F32, TPV_BF16, TPV_F16 };
    const size_t smallest = run->settings->level == TPV_QUICK ? 4 * TPV_KIB : 256;

    grid->count = grid->mixed = 0;
    if (run->retest_of_speed) {
        add(grid, TPV_ALLREDUCE, TPV_F32, TPV_SUM, largest(run, TPV_ALLREDUCE));
        return;
    }
    plan_mixed(run->settings->level, fp8, grid);
    grid->mixed = grid->count;
    for (int kind = TPV_ALLREDUCE; kind <= TPV_ALLTOALL; kind++) {
        size_t to_come = 0;

        for (size_t bytes = smallest; bytes <= largest(run, kind); bytes *= growth(run))
            to_come++;
        for (size_t bytes = smallest; to_come-- > 0; bytes *= growth(run))
            add(grid, kind, types[to_come % TPV_COUNT(types)], TPV_SUM, bytes);
        if (kind == TPV_ALLREDUCE && grid->cases[grid->count - 1].bytes < size_for_floor(run))
            add(grid, kind, TPV_F32, TPV_SUM, size_for_floor(run));
    }
}
