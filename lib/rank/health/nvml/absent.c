/* A build without nvml.h has no inventory, and so no card that the other calls could be given. */
#include "rank/health/snapshot.h"

const struct tpv_inventory *tpv_inventory(const struct tpv_settings *settings,
                                          struct tpv_error *err)
{
    (void)settings;
    tpv_error_set_with(err, TPV_ID_NVML_MISSING, "Build tp-validate again with --with-nvml=DIR.",
                       "this build lacks NVML support");
    return NULL;
}

void tpv_collect_snapshot(const struct tpv_inventory *inventory, const struct tpv_card *card,
                          struct tpv_snapshot *out)
{
    (void)inventory, (void)card;
    *out = (struct tpv_snapshot){ 0 };
}

double tpv_collect_nvlink_gbps(const struct tpv_card *card, const struct tpv_card *peer)
{
    (void)card, (void)peer;
    return 0;
}

void tpv_collect_ceilings(const struct tpv_settings *settings,
                          const struct tpv_inventory *inventory, const struct tpv_card *card,
                          struct tpv_ceilings *out)
{
    (void)settings, (void)inventory, (void)card;
    *out = (struct tpv_ceilings){ 0 };
}

void tpv_collect_details(const struct tpv_card *card, bool with_links, struct tpv_gpu_details *out)
{
    (void)card, (void)with_links, (void)out;
}

bool tpv_collect_sample(const struct tpv_card *card, struct tpv_load_sample *out)
{
    (void)card, (void)out;
    return false;
}

int tpv_collect_occupants(void *handle, struct tpv_occupant out[TPV_MAX_OCCUPANTS])
{
    (void)handle, (void)out;
    return 0;
}

struct tpv_xid_listener *tpv_xid_listen(const struct tpv_card *card)
{
    (void)card;
    return NULL;
}

bool tpv_xid_heard(struct tpv_xid_listener *listener, unsigned *xid)
{
    (void)listener, (void)xid;
    return false;
}

void tpv_xid_stop(struct tpv_xid_listener *listener)
{
    (void)listener;
}
