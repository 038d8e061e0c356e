/* NVLinks: which are up, where they lead, and their error counters. */
#include "rank/health/nvml/query.h"

#include <math.h>
#include <string.h>

/* Where the driver will not give the count, the links end at the first that it knows nothing of. */
static struct tpv_reading count_links(struct tpv_probe *probe)
{
    struct tpv_reading count = { 0 };
    nvmlEnableState_t state;
    unsigned found = 0;

    tpv_probe_fields(probe, &(struct tpv_field_query){ TPV_FIELD_LINK_COUNT, 0, &count }, 1);
    if (tpv_known(count))
        return tpv_reading(TPV_KNOWN, TPV_MIN(count.value, TPV_MAX_NVLINKS));
    while (found < TPV_MAX_NVLINKS && TPV_ASK(probe, GetNvLinkState, found, &state) == TPV_KNOWN)
        found++;
    return found ? tpv_reading(TPV_KNOWN, found) : count;
}

static void probe_states(struct tpv_probe *probe, struct tpv_nvlink_state *out)
{
    struct tpv_field_query fields[TPV_MAX_NVLINKS];

    *out = (struct tpv_nvlink_state){ .count = count_links(probe) };
    /* The field comes first, since only it tells a sleeping link from a dead one. */
    for (unsigned i = 0; i < out->count.value; i++)
        fields[i] = (struct tpv_field_query){ TPV_FIELD_LINK_STATE, i, &out->links[i].up };
    if (out->count.value)
        tpv_probe_fields(probe, fields, out->count.value);
    for (unsigned i = 0; i < out->count.value; i++) {
        struct tpv_nvlink *link = &out->links[i];

        if (!tpv_known(link->up))
            TPV_READ(link->up, nvmlEnableState_t, probe, GetNvLinkState, i, &value);
        out->up += link->up.value != 0;
        out->down += tpv_known(link->up) && link->up.value == 0;
    }
}

int tpv_probe_nvlinks_up(struct tpv_probe *probe)
{
    struct tpv_nvlink_state state;

    probe_states(probe, &state);
    return state.up;
}

/* One field of each link that is up; member is the place of its reading in a struct tpv_nvlink. */
static void probe_each(struct tpv_probe *probe, struct tpv_nvlink_state *state,
                       enum tpv_nvml_field id, size_t member)
{
    struct tpv_field_query fields[TPV_MAX_NVLINKS];
    size_t count = 0;

    for (unsigned i = 0; i < state->count.value; i++)
        if (state->links[i].up.value)
            fields[count++] = (struct tpv_field_query){
                id, i, (struct tpv_reading *)((char *)&state->links[i] + member)
            };
    if (count)
        tpv_probe_fields(probe, fields, count);
}

static void probe_old_counters(struct tpv_probe *probe, unsigned i, struct tpv_nvlink *link)
{
    TPV_READ(link->replays, unsigned long long, probe, GetNvLinkErrorCounter, i,
             NVML_NVLINK_ERROR_DL_REPLAY, &value);
    TPV_READ(link->recoveries, unsigned long long, probe, GetNvLinkErrorCounter, i,
             NVML_NVLINK_ERROR_DL_RECOVERY, &value);
    TPV_READ(link->crc_errors, unsigned long long, probe, GetNvLinkErrorCounter, i,
             NVML_NVLINK_ERROR_DL_CRC_FLIT, &value);
}

/* One digit, and the negated exponent in the byte below it. */
static double error_rate(struct tpv_reading packed)
{
    return (double)(packed.value >> 8 & 0xf) * pow(10, -(double)(packed.value & 0xff));
}

/* From Blackwell on, links count as InfiniBand ports do. */
static void probe_new_counters(struct tpv_probe *probe, unsigned i, struct tpv_nvlink *link)
{
    struct tpv_reading good = { 0 }, all = { 0 }, grave[6] = { 0 }, lesser[2] = { 0 },
                       rates[2] = { 0 };
    const struct tpv_field_query fields[] = {
        { TPV_FIELD_LINK_RECOVERED, i, &good },
        { TPV_FIELD_LINK_NOT_RECOVERED, i, &link->failed_recoveries },
        { TPV_FIELD_LINK_RECOVERY_EVENTS, i, &all },
        { TPV_FIELD_LINK_MALFORMED, i, &grave[0] },
        { TPV_FIELD_LINK_OVERRUNS, i, &grave[1] },
        { TPV_FIELD_LINK_RECEIVE_ERRORS, i, &grave[2] },
        { TPV_FIELD_LINK_HEADER_ERRORS, i, &grave[3] },
        { TPV_FIELD_LINK_INTEGRITY_ERRORS, i, &grave[4] },
        { TPV_FIELD_LINK_SYMBOL_ERRORS, i, &grave[5] },
        { TPV_FIELD_LINK_REMOTE_ERRORS, i, &lesser[0] },
        { TPV_FIELD_LINK_EFFECTIVE_ERRORS, i, &lesser[1] },
        { TPV_FIELD_LINK_SYMBOL_BER, i, &rates[0] },
        { TPV_FIELD_LINK_EFFECTIVE_BER, i, &rates[1] },
    };

    tpv_probe_fields(probe, fields, TPV_COUNT(fields));
    good = tpv_sum(good, link->failed_recoveries);
    if (tpv_known(good) || tpv_known(all))
        link->recoveries = tpv_reading(TPV_KNOWN, TPV_MAX(all.value, good.value));
    for (size_t k = 0; k < TPV_COUNT(grave); k++)
        link->crc_errors = tpv_sum(link->crc_errors, grave[k]);
    link->lesser_errors = tpv_sum(lesser[0], lesser[1]);
    link->symbol_ber = error_rate(rates[0]);
    link->effective_ber = error_rate(rates[1]);
}

static void probe_counters(struct tpv_probe *probe, struct tpv_nvlink_state *state)
{
    probe_each(probe, state, TPV_FIELD_LINK_REPLAYS, offsetof(struct tpv_nvlink, replays));
    probe_each(probe, state, TPV_FIELD_LINK_RECOVERIES, offsetof(struct tpv_nvlink, recoveries));
    probe_each(probe, state, TPV_FIELD_LINK_CRC, offsetof(struct tpv_nvlink, crc_errors));
    for (unsigned i = 0; i < state->count.value; i++) {
        struct tpv_nvlink *link = &state->links[i];

        if (link->up.value && !tpv_known(link->recoveries))
            probe_new_counters(probe, i, link);
        if (link->up.value && !tpv_known(link->recoveries) && !tpv_known(link->replays))
            probe_old_counters(probe, i, link);
    }
}

static bool on_switch(struct tpv_probe *probe, const struct tpv_nvlink_state *state)
{
    struct tpv_reading reading = { 0 };
    struct tpv_fabric_state fabric;
    unsigned first = 0;

    if (state->up == 0)
        return false;
    while (!state->links[first].up.value)
        first++;
    TPV_READ(reading, nvmlIntNvLinkDeviceType_t, probe, GetNvLinkRemoteDeviceType, first, &value);
    if (tpv_known(reading) && reading.value != NVML_NVLINK_DEVICE_TYPE_UNKNOWN)
        return reading.value == NVML_NVLINK_DEVICE_TYPE_SWITCH;

    reading = (struct tpv_reading){ 0 };
    tpv_probe_fields(probe, &(struct tpv_field_query){ TPV_FIELD_SWITCH_LINKS, 0, &reading }, 1);
    tpv_probe_fabric(probe, &fabric);
    return reading.value > 0 || fabric.state.value == TPV_FABRIC_COMPLETED;
}

static void compare_with_others(const struct tpv_inventory *inventory, const struct tpv_card *card,
                                struct tpv_nvlink_state *own)
{
    for (const struct tpv_card *other = inventory->cards;
         other < inventory->cards + inventory->count; other++) {
        struct tpv_probe probe = tpv_probe_of(other);
        struct tpv_nvlink_state state;
        const int most = TPV_MAX(own->up, own->switched_peers);

        own->beside_mig |= other->mig;
        if (other == card || other->mig || strcmp(other->gpu.name, card->gpu.name) != 0 ||
            (int)count_links(&probe).value <= most)
            continue;
        probe_states(&probe, &state);
        if (state.up > most && on_switch(&probe, &state))
            own->switched_peers = state.up;
        else if (state.up > most && state.down == 0)
            own->meshed_peers = state.up;
    }
}

/* The address of what a link leads to. */
static bool far_end(struct tpv_probe *probe, unsigned link, char *out, size_t size)
{
    nvmlPciInfo_t info = { 0 };

    if (TPV_ASK(probe, GetNvLinkRemotePciInfo_v2, link, &info) != TPV_KNOWN)
        return false;
    tpv_nvml_pci_text(&info, out, size);
    return true;
}

static bool leads_to_several(struct tpv_probe *probe, const struct tpv_nvlink_state *state)
{
    struct tpv_gpu first = { 0 }, next;

    for (unsigned i = 0; i < state->count.value; i++) {
        if (!state->links[i].up.value || !far_end(probe, i, next.pci, sizeof next.pci))
            continue;
        if (*first.pci && strcmp(first.pci, next.pci) != 0)
            return true;
        memcpy(first.pci, next.pci, sizeof first.pci);
    }
    return false;
}

void tpv_probe_nvlinks(struct tpv_probe *probe, const struct tpv_inventory *inventory,
                       const struct tpv_card *card, struct tpv_nvlink_state *out)
{
    probe_states(probe, out);
    probe_counters(probe, out);
    out->switched = on_switch(probe, out);
    out->meshed = out->down > 0 && !out->switched && leads_to_several(probe, out);
    /* A link that never came up may be missing from the count as well. */
    if (out->down > 0 || out->switched)
        compare_with_others(inventory, card, out);
}

static bool switched(const struct tpv_card *card)
{
    struct tpv_probe probe = tpv_probe_of(card);
    struct tpv_nvlink_state state;
    struct tpv_reading far;

    /* Every rank asks this of every peer, and on a healthy board the first link tells. */
    TPV_READ(far, nvmlIntNvLinkDeviceType_t, &probe, GetNvLinkRemoteDeviceType, 0, &value);
    if (far.value == NVML_NVLINK_DEVICE_TYPE_SWITCH)
        return true;
    probe_states(&probe, &state);
    return on_switch(&probe, &state);
}

static bool leads_to(struct tpv_probe *probe, unsigned link, const struct tpv_card *peer)
{
    char pci[sizeof peer->gpu.pci];

    return far_end(probe, link, pci, sizeof pci) && strcmp(pci, peer->gpu.pci) == 0;
}

static double link_gbps(struct tpv_probe *probe, unsigned link)
{
    struct tpv_reading mbps = { 0 };

    tpv_probe_fields(probe, &(struct tpv_field_query){ TPV_FIELD_LINK_SPEED, link, &mbps }, 1);
    tpv_probe_fields(probe, &(struct tpv_field_query){ TPV_FIELD_COMMON_LINK_SPEED, 0, &mbps }, 1);
    return (double)mbps.value / 1000;
}

double tpv_collect_nvlink_gbps(const struct tpv_card *card, const struct tpv_card *peer)
{
    struct tpv_probe probe = tpv_probe_of(card);
    struct tpv_nvlink_state state;
    double each = 0;
    int links = 0;

    if (card->mig || card == peer || (peer && peer->mig))
        return 0;
    probe_states(&probe, &state);

    const bool all = !peer || (on_switch(&probe, &state) && switched(peer));
    for (unsigned i = 0; i < state.count.value; i++) {
        if (!state.links[i].up.value || !(all || leads_to(&probe, i, peer)))
            continue;
        if (links++ == 0)
            each = link_gbps(&probe, i);
    }
    return links * each;
}
