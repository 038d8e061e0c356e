/* The sections of the configuration file. */
#ifndef TPV_CONFIG_SECTION_H
#define TPV_CONFIG_SECTION_H

#include "common/config/options.h"

/* Zeroed, it stands for the lines before any header. */
struct tpv_section {
    bool foreign; /* it is for other runs */
    bool of_node;
    bool has_set[TPV_MAX_OPTIONS];
};

/* From what stands between a header's outer brackets, which it cuts up. */
int tpv_section_open(struct tpv_section *section, char *header, const struct tpv_settings *settings,
                     struct tpv_refusal *why);

/* Whether its line with that key counts for this run. */
bool tpv_section_counts(const struct tpv_section *section, const char *key,
                        const struct tpv_settings *settings);

#endif
