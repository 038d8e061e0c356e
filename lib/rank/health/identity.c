#include "rank/health/identity.h"

#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LABEL sizeof(((struct tpv_choice *)0)->label)

struct gpu_labels {
    int count;
    char text[TPV_MAX_NODE_GPUS][LABEL];
};

/* One way to number the cards. A slot is NULL where a configured card is not there. */
struct numbering {
    int count;
    const struct tpv_card *slots[TPV_MAX_MINORS + TPV_MAX_INSTANCES];
};

struct label_search {
    const struct tpv_inventory *inventory;
    const struct tpv_grant *grant;
    struct gpu_labels wanted, granted;
    bool by_slurm; /* the wanted indices are Slurm's own, not CUDA's */
    struct numbering bus, numbering;
};

static void split(const char *list, struct gpu_labels *out)
{
    out->count = 0;
    while (list && *(list += strspn(list, ", ")) && out->count < TPV_MAX_NODE_GPUS) {
        const size_t length = strcspn(list, ", ");

        snprintf(out->text[out->count++], LABEL, "%.*s", (int)TPV_MIN(length, LABEL), list);
        list += length;
    }
}

static int index_of(const char *label)
{
    const size_t digits = strspn(label, "0123456789");

    return digits > 0 && digits < 7 && !label[digits] ? (int)strtol(label, NULL, 10) : -1;
}

static bool all_granted(const struct label_search *s)
{
    for (int i = 0; i < s->wanted.count; i++) {
        int j = 0;

        while (j < s->granted.count && strcmp(s->wanted.text[i], s->granted.text[j]) != 0)
            j++;
        if (j == s->granted.count)
            return false;
    }
    return true;
}

static bool any_mig(const struct tpv_inventory *inventory)
{
    for (int i = 0; i < inventory->count; i++)
        if (inventory->cards[i].mig)
            return true;
    return false;
}

/* The first card that has stopped answering before it gave its name, and is not yet taken. */
static const struct tpv_card *nameless(const struct tpv_inventory *inventory, int skip)
{
    for (const struct tpv_card *c = inventory->cards; c < inventory->cards + inventory->count; c++)
        if (c->trouble.call && !tpv_card_hidden(c) && !*c->gpu.uuid && skip-- == 0)
            return c;
    return NULL;
}

/* Slurm counts each MIG instance as a GPU. */
static void add_slots(const struct tpv_inventory *inventory, const struct tpv_card *card,
                      struct numbering *out)
{
    int instances = 0;

    for (int i = 0; i < inventory->ninstances; i++)
        instances += &inventory->cards[inventory->instances[i].card] == card;
    for (int i = 0; i < TPV_MAX(instances, 1) && out->count < (int)TPV_COUNT(out->slots); i++)
        out->slots[out->count++] = card;
}

static bool configured(const struct tpv_gres *gres, const struct tpv_card *card)
{
    return gres->files == 0 || card->minor < 0 || card->minor >= TPV_MAX_MINORS ||
           gres->minors[card->minor];
}

static void number_as_nvml(const struct label_search *s, struct numbering *out)
{
    for (int i = 0; i < s->inventory->count; i++)
        if (configured(&s->grant->gres, &s->inventory->cards[i]))
            add_slots(s->inventory, &s->inventory->cards[i], out);
}

/* Cards that cannot give their minor number fill the gaps that the others leave. */
static void number_by_file(const struct label_search *s, struct numbering *out)
{
    const struct tpv_inventory *inventory = s->inventory;
    const struct tpv_gres *gres = &s->grant->gres;
    int spare = 0;

    for (int minor = 0; minor < TPV_MAX_MINORS; minor++) {
        const struct tpv_card *card = NULL;

        if (gres->files && !gres->minors[minor])
            continue;
        for (int i = 0; i < inventory->count; i++)
            if (inventory->cards[i].minor == minor)
                card = &inventory->cards[i];
        for (; !card && spare < inventory->count; spare++)
            if (inventory->cards[spare].minor < 0)
                card = &inventory->cards[spare];
        if (card || gres->files)
            add_slots(inventory, card, out);
    }
}

static void choose_numbering(struct label_search *s)
{
    const struct tpv_grant *grant = s->grant;

    for (int i = 0; i < s->inventory->count; i++)
        if (!tpv_card_hidden(&s->inventory->cards[i]))
            s->bus.slots[s->bus.count++] = &s->inventory->cards[i];

    const bool confined = (!grant->prolog || grant->in_step) && s->bus.count <= s->granted.count;
    s->by_slurm = s->granted.count > 0 && !confined &&
                  (grant->prolog || (!grant->bus_order && all_granted(s)));
    if (!s->by_slurm)
        s->numbering = s->bus;
    else if (grant->gres.autodetect)
        number_as_nvml(s, &s->numbering);
    else
        number_by_file(s, &s->numbering);

    /* Slurm's numbers are the node's, and mean nothing among the few cards left in view. */
    for (int i = 0; confined && (!grant->visible || grant->prolog) && i < s->wanted.count; i++)
        if (index_of(s->wanted.text[i]) >= 0)
            snprintf(s->wanted.text[i], LABEL, "%d", i);
}

/* Whether Slurm vouches for more cards than NVML has, so that a GPU not found is a GPU lost. */
static bool short_of_cards(const struct label_search *s, int index)
{
    const struct tpv_inventory *inventory = s->inventory;

    if (any_mig(inventory) || s->granted.count == 0)
        return false;
    if (!s->by_slurm)
        return s->bus.count > 0 && s->bus.count < s->granted.count && index < s->granted.count &&
               inventory->count == s->bus.count;

    int needed = TPV_MAX(s->grant->gres.files, index + 1);
    for (int i = 0; i < s->granted.count; i++)
        needed = TPV_MAX(needed, index_of(s->granted.text[i]) + 1);
    return inventory->count < needed;
}

/* CUDA takes any beginning of a UUID that only one GPU has. */
static bool find_by_uuid(const struct tpv_inventory *inventory, struct tpv_choice *choice)
{
    const char *label = choice->label;
    int matches = 0;

    for (int i = 0; i < inventory->count; i++)
        if (strncasecmp(inventory->cards[i].gpu.uuid, label, strlen(label)) == 0 && !matches++)
            choice->card = &inventory->cards[i];
    for (int i = 0; i < inventory->ninstances; i++)
        if (strncasecmp(inventory->instances[i].uuid, label, strlen(label)) == 0 && !matches++) {
            choice->instance = &inventory->instances[i];
            choice->card = &inventory->cards[choice->instance->card];
        }
    return matches == 1;
}

static int find(const struct label_search *s, struct tpv_choice *choice, int *unnamed,
                struct tpv_error *err)
{
    const int index = index_of(choice->label);
    const bool uuid = !strncmp(choice->label, "GPU-", 4) || !strncmp(choice->label, "MIG-", 4);

    if (uuid && find_by_uuid(s->inventory, choice))
        return 0;
    if (uuid && !choice->card && (choice->card = nameless(s->inventory, (*unnamed)++)))
        return 0;
    if (index >= 0 && index < s->numbering.count && (choice->card = s->numbering.slots[index]))
        return 0;
    if ((uuid || index >= 0) && !choice->card && short_of_cards(s, index))
        return 0;
    return tpv_fail_with(err, TPV_ID_GPU_SELECTION,
                         "Compare the variable, and gres.conf, with the list of nvidia-smi -L.",
                         "%s names \"%s\", which is not one of the %d GPUs in view",
                         s->grant->visible ? "CUDA_VISIBLE_DEVICES" : "Slurm", choice->label,
                         s->bus.count);
}

static bool holds(const struct tpv_choices *choices, const struct tpv_choice *choice)
{
    for (const struct tpv_choice *c = choices->gpus; c < choices->gpus + choices->count; c++)
        if (c->card == choice->card && c->instance == choice->instance &&
            (c->card || strcmp(c->label, choice->label) == 0))
            return true;
    return false;
}

/* Whether the indices give the same cards when read as CUDA reads them. */
static bool same_on_the_bus(const struct label_search *s, const struct tpv_choices *choices)
{
    for (int i = 0; i < choices->count; i++) {
        const int index = index_of(choices->gpus[i].label);

        if (index >= 0 && (index >= s->bus.count ||
                           !holds(choices, &(struct tpv_choice){ .card = s->bus.slots[index] })))
            return false;
    }
    return true;
}

static bool models_differ(const struct numbering *bus)
{
    for (int i = 1; i < bus->count; i++)
        if (*bus->slots[i]->gpu.name && *bus->slots[0]->gpu.name &&
            strcmp(bus->slots[i]->gpu.name, bus->slots[0]->gpu.name) != 0)
            return true;
    return false;
}

static const char *find_doubt(const struct label_search *s, const struct tpv_choices *choices)
{
    const struct tpv_gres *gres = &s->grant->gres;
    const bool confined_later = s->grant->prolog && gres->constrained &&
                                (gres->autodetect || (gres->files && !gres->unclear));
    bool indexed = false;

    for (int i = 0; i < choices->count; i++) {
        if (!choices->gpus[i].card || choices->gpus[i].card->trouble.call)
            return "a GPU of the job does not answer, so the others may have new numbers";
        indexed |= index_of(choices->gpus[i].label) >= 0;
    }
    if (!indexed)
        return "";
    if (s->by_slurm && any_mig(s->inventory))
        return "the job's GPUs are given by index on a node that has MIG instances";
    if (s->by_slurm && s->inventory->count < gres->files)
        return "the node has fewer GPUs than gres.conf, so they may have new numbers";
    if (choices->count == s->bus.count || confined_later)
        return "";
    if (s->by_slurm && !same_on_the_bus(s, choices))
        return "the node's device files are not in bus order, so Slurm and CUDA may mean "
               "different GPUs by the job's indices";
    if (!s->grant->bus_order && models_differ(&s->bus))
        return "the node has several models of GPU, which CUDA numbers by speed unless "
               "CUDA_DEVICE_ORDER=PCI_BUS_ID is set";
    return "";
}

static int explain_none(const struct label_search *s, struct tpv_error *err)
{
    if (s->inventory->count > 0 && s->bus.count == 0)
        return tpv_trouble_explain(&s->inventory->cards[0].trouble, err);
    return tpv_fail(err, TPV_ID_NO_GPU, "there is no GPU to test: %s",
                    s->bus.count ? "CUDA_VISIBLE_DEVICES names none" : "the driver shows none");
}

static bool asks_for_none(const struct gpu_labels *wanted)
{
    return wanted->count == 0 || wanted->text[0][0] == '-' ||
           strcmp(wanted->text[0], "NoDevFiles") == 0;
}

int tpv_identity_choose(const struct tpv_inventory *inventory, const struct tpv_grant *grant,
                        struct tpv_choices *out, struct tpv_error *err)
{
    struct label_search s = { .inventory = inventory, .grant = grant };
    int unnamed = 0;

    split(grant->slurm, &s.granted);
    split(grant->visible ? grant->visible : grant->slurm, &s.wanted);
    choose_numbering(&s);
    if (!grant->visible && s.granted.count == 0)
        for (; s.wanted.count < s.bus.count; s.wanted.count++)
            snprintf(s.wanted.text[s.wanted.count], LABEL, "%d", s.wanted.count);
    if (asks_for_none(&s.wanted) || (s.bus.count == 0 && (inventory->count || !s.by_slurm)))
        return explain_none(&s, err);

    out->count = 0;
    /* As in CUDA, a negative index ends the list. */
    for (int i = 0; i < s.wanted.count && s.wanted.text[i][0] != '-'; i++) {
        struct tpv_choice choice = { 0 };

        memcpy(choice.label, s.wanted.text[i], LABEL);
        if (find(&s, &choice, &unnamed, err) < 0)
            return -1;
        if (!holds(out, &choice))
            out->gpus[out->count++] = choice;
    }
    tpv_text_copy(out->doubt, sizeof out->doubt, find_doubt(&s, out));
    return 0;
}
