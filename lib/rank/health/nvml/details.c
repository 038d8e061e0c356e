/* What like cards should have in common, and what a vendor asks for. */
#include "common/base/text.h"
#include "rank/health/nvml/query.h"

static void name_domain(const struct tpv_fabric_state *fabric, char *out, size_t size)
{
    unsigned any = 0;

    for (size_t i = 0; i < sizeof fabric->cluster; i++)
        any |= fabric->cluster[i];
    if (fabric->state.value != TPV_FABRIC_COMPLETED || fabric->status != 0 || !any)
        return;
    for (size_t i = 0; i < sizeof fabric->cluster; i++)
        tpv_text_append(out, size, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                        fabric->cluster[i]);
    tpv_text_append(out, size, "/%u", fabric->clique);
}

void tpv_collect_details(const struct tpv_card *card, bool with_links, struct tpv_gpu_details *out)
{
    struct tpv_probe probe = tpv_probe_of(card);
    struct tpv_fabric_state fabric;
    struct tpv_reading width;
    char text[sizeof out->serial];

    if (TPV_ASK(&probe, GetSerial, text, sizeof text) == TPV_KNOWN)
        tpv_text_copy(out->serial, sizeof out->serial, text);
    if (TPV_ASK(&probe, GetVbiosVersion, text, sizeof text) == TPV_KNOWN)
        tpv_text_copy(out->vbios, sizeof out->vbios, text);
    if (!with_links)
        return;
    TPV_READ(width, unsigned, &probe, GetCurrPcieLinkWidth, &value);
    out->pcie_width = (int)width.value;
    out->nvlinks = card->mig ? 0 : tpv_probe_nvlinks_up(&probe);
    tpv_probe_fabric(&probe, &fabric);
    name_domain(&fabric, out->domain, sizeof out->domain);
}
