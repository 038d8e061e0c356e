/* A series of questions to one card. It falls silent once the card is in trouble, since each
 * further call could block for seconds. */
#ifndef TPV_RANK_HEALTH_NVML_QUERY_H
#define TPV_RANK_HEALTH_NVML_QUERY_H

#include "rank/health/snapshot.h"
#include "rank/vendor/nvml.h"

struct tpv_probe {
    nvmlDevice_t device;
    struct tpv_trouble trouble;
};

static inline struct tpv_probe tpv_probe_of(const struct tpv_card *card)
{
    return (struct tpv_probe){ card->handle, card->trouble };
}

enum tpv_answer tpv_nvml_answer(nvmlReturn_t result);
enum tpv_answer tpv_probe_record(struct tpv_probe *probe, const char *call, nvmlReturn_t result);

#define TPV_ASK(probe, name, ...)                                                                  \
    ((probe)->trouble.call ? (probe)->trouble.answer                                               \
                           : tpv_probe_record(probe, tpv_nvml.name.symbol_name,                    \
                                              TPV_NVML(name, (probe)->device, __VA_ARGS__)))

static inline struct tpv_reading tpv_reading(enum tpv_answer answer, uint64_t value)
{
    return (struct tpv_reading){ answer, answer == TPV_KNOWN ? value : 0 };
}

/* Stores what a call gives through its last parameter, here `&value`, as a reading. */
#define TPV_READ(out, type, probe, name, ...)                                                      \
    do {                                                                                           \
        type value = 0;                                                                            \
        const enum tpv_answer answered = TPV_ASK(probe, name, __VA_ARGS__);                        \
        (out) = tpv_reading(answered, value);                                                      \
    } while (0)

struct tpv_field_query {
    enum tpv_nvml_field id;
    unsigned scope;
    struct tpv_reading *out;
};

#define TPV_MAX_FIELDS (3 * TPV_MAX_NVLINKS)

/* Asks in one call for those whose reading is not yet known, which makes it a fall-back too. */
void tpv_probe_fields(struct tpv_probe *probe, const struct tpv_field_query *fields, size_t count);

void tpv_probe_pcie(struct tpv_probe *probe, const struct tpv_inventory *inventory,
                    const struct tpv_card *card, struct tpv_pcie_state *out);
void tpv_probe_fabric(struct tpv_probe *probe, struct tpv_fabric_state *out);
int tpv_probe_nvlinks_up(struct tpv_probe *probe);
void tpv_probe_nvlinks(struct tpv_probe *probe, const struct tpv_inventory *inventory,
                       const struct tpv_card *card, struct tpv_nvlink_state *out);

void tpv_nvml_pci_text(const nvmlPciInfo_t *info, char *out, size_t size);

#endif
