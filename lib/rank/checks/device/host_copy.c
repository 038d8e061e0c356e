/* host-copy: verified copies each way between pinned memory and the GPU. */
#include "common/base/text.h"
#include "rank/checks/check.h"
#include "rank/checks/device/numa.h"
#include "rank/checks/device/pass.h"
#include "rank/checks/device/speed.h"
#include "rank/checks/device/turns.h"
#include "rank/health/survey.h"

#define COPIES 8

enum copy_direction { TO_DEVICE, TO_HOST };

static const struct {
    const char *rate, *subject;
} directions[] = {
    [TO_DEVICE] = { "host_to_device_gbps", "the copy from the host" },
    [TO_HOST] = { "device_to_host_gbps", "the copy to the host" },
};

struct host_copy_test {
    struct tpv_run *run;
    struct tpv_result *res;
    size_t bytes;
    void *on_host, *on_device;
    struct tpv_tally *tally; /* on the device */
    bool remote;             /* on_host lies on another NUMA node than the GPU */
    unsigned draws;
    struct tpv_ceilings link; /* the best that was read during a copy */
};

static size_t buffer_bytes(const struct tpv_run *run)
{
    return run->dev->small_work ? 256 * TPV_KIB : 32 * TPV_MIB;
}

static size_t scratch(const struct tpv_run *run)
{
    return buffer_bytes(run) + 256;
}

/* An idle link drops to a lower generation, so it is read while copies are in flight. */
static void read_link(struct host_copy_test *t)
{
    struct tpv_ceilings now;

    tpv_survey_ceilings(t->run->settings, &t->run->gpu, &now);
    now.pcie_generation = TPV_MAX(now.pcie_generation, t->link.pcie_generation);
    now.pcie_width = TPV_MAX(now.pcie_width, t->link.pcie_width);
    t->link = now;
}

static int time_copies(struct host_copy_test *t, void *to, const void *from, double *gbps,
                       struct tpv_error *err)
{
    struct tpv_device *dev = t->run->dev;
    double seconds[COPIES];

    for (int i = 0; i < COPIES; i++)
        if (tpv_device_mark(dev, 2 * i, err) < 0 ||
            tpv_device_copy(dev, to, from, t->bytes, err) < 0 ||
            tpv_device_mark(dev, 2 * i + 1, err) < 0)
            return -1;
    read_link(t);
    if (tpv_speed_timings(dev, COPIES, seconds, err) < 0)
        return -1;
    *gbps = 1e-9 * (double)t->bytes / seconds[0];
    return 0;
}

/* Each attempt has its own pattern, so what the last one left cannot pass. */
static int attempt(struct host_copy_test *t, enum copy_direction direction, double *gbps,
                   struct tpv_tally *damage, struct tpv_error *err)
{
    struct tpv_device *dev = t->run->dev;
    const struct tpv_memory_pattern pattern = { TPV_MEMORY_UNIQUE,
                                                tpv_hash(t->run->seed, 1, t->draws++) };
    const uint64_t cells = t->bytes / sizeof(struct tpv_cell);
    const struct tpv_memory_args host = { cells, t->on_host, 0, damage, pattern };
    const struct tpv_memory_args device = { cells, t->on_device, 0, t->tally, pattern };

    if (direction == TO_HOST) {
        if (tpv_pass(dev, TPV_MEMORY_WRITE, &device, err) < 0 ||
            time_copies(t, t->on_host, t->on_device, gbps, err) < 0)
            return -1;
        tpv_pass_on_host(TPV_MEMORY_VERIFY, &host);
        return 0;
    }
    tpv_pass_on_host(TPV_MEMORY_WRITE, &host);
    if (tpv_device_set(dev, t->tally, 0, sizeof *t->tally, err) < 0 ||
        time_copies(t, t->on_device, t->on_host, gbps, err) < 0 ||
        tpv_pass(dev, TPV_MEMORY_VERIFY, &device, err) < 0)
        return -1;
    return tpv_device_read(dev, damage, t->tally, sizeof *damage, err);
}

static bool short_of(int now, int most)
{
    return now > 0 && now < most;
}

/* A busy host or a shared PCIe switch cannot be ruled out from here, but neither degrades the
 * link. So the link is the witness. */
static void report_rate(const struct host_copy_test *t, enum copy_direction direction,
                        struct tpv_speed *speed)
{
    const struct tpv_ceilings *link = &t->link;
    char witness[128] = "";

    if (link->c2c_gbps == 0 && (short_of(link->pcie_generation, link->pcie_max_generation) ||
                                short_of(link->pcie_width, link->pcie_max_width)))
        tpv_text_append(witness, sizeof witness,
                        "under load the PCIe link runs at generation %d x%d, not %d x%d",
                        link->pcie_generation, link->pcie_width, link->pcie_max_generation,
                        link->pcie_max_width);

    struct tpv_speed judged = *speed;

    judged.witness = witness;
    judged.cause = t->remote ? "the job has no memory on the GPU's NUMA node" : link->handicap;
    tpv_speed_report(t->run->settings, &judged, TPV_SPEED_NO_PEER, directions[direction].subject,
                     t->res);
    tpv_result_metric(t->res, directions[direction].rate, speed->gbps, TPV_FOLD_MIN);
    tpv_result_rate(t->res, directions[direction].rate, speed->gbps,
                    TPV_PCIE_SHARE * speed->ceiling_gbps);
}

static int test_direction(struct host_copy_test *t, enum copy_direction direction,
                          struct tpv_error *err)
{
    struct tpv_speed speed = { .rule = TPV_ID_HOST_COPY };
    struct tpv_tally damage = { 0 };
    double gbps = 0;

    do {
        if (attempt(t, direction, &gbps, &damage, err) < 0)
            return -1;
        speed.unfamiliar = t->link.c2c_gbps > 0;
        speed.ceiling_gbps = speed.unfamiliar ? t->link.c2c_gbps : t->link.pcie_gbps;
    } while (damage.wrong == 0 && tpv_speed_again(t->run->settings, &speed, gbps));
    t->res->cases++;
    if (damage.wrong == 0) {
        report_rate(t, direction, &speed);
        return 0;
    }
    tpv_result_add(t->res,
                   TPV_FINDING(TPV_ID_WRONG_DATA,
                               .remedy = "Reseat the GPU, and test its memory and the host's.",
                               .evidence = { TPV_FIGURE("wrong_words", damage.wrong) }),
                   "%s arrived with %s", directions[direction].subject,
                   tpv_damage_text(&damage).text);
    return 0;
}

static int test_both_ways(void *arg, struct tpv_error *err)
{
    struct host_copy_test *t = arg;

    if (test_direction(t, TO_DEVICE, err) < 0 || test_direction(t, TO_HOST, err) < 0)
        return -1;
    if (t->link.c2c_gbps > 0)
        tpv_result_note(t->res, "NVLink-C2C at %.0f GB/s", t->link.c2c_gbps);
    else if (t->link.pcie_gbps == 0)
        tpv_result_note(t->res, "no floor applies, since the PCIe link could not be read");
    else
        tpv_result_note(t->res, "PCIe generation %d x%d", t->link.pcie_generation,
                        t->link.pcie_width);
    return 0;
}

static int allocate(struct host_copy_test *t, struct tpv_error *err)
{
    if (tpv_scratch(t->run, t->bytes, &t->on_device, err) < 0 ||
        tpv_scratch(t->run, sizeof *t->tally, (void **)&t->tally, err) < 0)
        return -1;
    return tpv_numa_alloc_pinned(t->run, t->bytes, &t->on_host, &t->remote, err);
}

/* GPUs share PCIe switches and the host's memory, so they take turns. */
static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct host_copy_test t = { run, res, buffer_bytes(run) };
    const int allocated = run->card_team.rank == 0 ? allocate(&t, err) : 0;
    const int tested = tpv_take_turns(&run->node_team, t.on_host ? test_both_ways : NULL, &t, err);

    if (t.on_host)
        tpv_device_free_pinned(run->dev, t.on_host);
    return allocated < 0 ? -1 : tested;
}

const struct tpv_check tpv_check_host_copy = {
    .machine = true,
    .scratch = scratch,
    .run = run_check,
};
