/* The input's lines are CUDA_VISIBLE_DEVICES, Slurm's list, and then gres.conf. Its first byte
 * picks the node's state and the context. */
/* sources: lib/rank/health/{bus,gres,identity,models,snapshot,nvml/absent}.c */
/* sources: lib/common/base/sysfs.c */
#include "rank/health/identity.h"
#include "tests/fuzz/fuzz.h"

enum { PROLOG = 1, BUS_ORDER = 2, NO_VISIBLE = 4, NO_SLURM = 8, LOST = 16, HIDDEN = 32, MIG = 64 };

static void make_node(unsigned flags, struct tpv_inventory *node)
{
    node->count = 4;
    for (int i = 0; i < node->count; i++) {
        node->cards[i] = (struct tpv_card){ .minor = (i + 2) % 4, .mig = i == 3 && (flags & MIG) };
        snprintf(node->cards[i].gpu.uuid, sizeof node->cards[i].gpu.uuid, "GPU-a%d", i);
    }
    if (flags & LOST)
        node->cards[1] = (struct tpv_card){ .minor = -1, .trouble = { TPV_LOST, "call", 15 } };
    if (flags & HIDDEN)
        node->cards[0] = (struct tpv_card){ .minor = -1, .trouble = { TPV_DENIED, "call", 4 } };
    node->ninstances = flags & MIG ? 2 : 0;
    node->instances[0] = (struct tpv_instance){ "MIG-b0", 3 };
    node->instances[1] = (struct tpv_instance){ "MIG-b1", 3 };
}

static void check_choices(const struct tpv_choices *choices, const struct tpv_grant *grant)
{
    FUZZ_REQUIRE(choices->count > 0 && choices->count <= TPV_MAX_NODE_GPUS);
    for (const struct tpv_choice *c = choices->gpus; c < choices->gpus + choices->count; c++) {
        /* Only Slurm's word makes a GPU that is not there a lost one. */
        FUZZ_REQUIRE(c->card || grant->slurm);
        FUZZ_REQUIRE((c->card && !c->card->trouble.call) || *choices->doubt);
        for (const struct tpv_choice *other = choices->gpus; c->card && other < c; other++)
            FUZZ_REQUIRE(other->card != c->card || other->instance != c->instance);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct tpv_inventory node;
    static struct tpv_choices choices;
    struct tpv_error err;

    if (size == 0)
        return 0;

    char *text = fuzz_text(data + 1, size - 1), *rest = text;
    const char *visible = strsep(&rest, "\n"), *slurm = strsep(&rest, "\n");
    struct tpv_grant grant = { .visible = *data & NO_VISIBLE ? NULL : visible,
                               .slurm = *data & NO_SLURM ? NULL : slurm,
                               .bus_order = *data & BUS_ORDER,
                               .prolog = *data & PROLOG };

    while (rest)
        tpv_gres_parse(strsep(&rest, "\n"), "r1n07", &grant.gres);
    make_node(*data, &node);
    if (tpv_identity_choose(&node, &grant, &choices, &err) == 0)
        check_choices(&choices, &grant);
    else
        FUZZ_REQUIRE(err.verdict == TPV_SETUP || err.verdict == TPV_UNTESTED);
    free(text);
    return 0;
}
