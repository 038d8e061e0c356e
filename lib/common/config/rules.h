/* The site's say in the rules: waivers and thresholds. */
#ifndef TPV_CONFIG_RULES_H
#define TPV_CONFIG_RULES_H

#include "common/config/settings.h"

enum tpv_rule {
#define TPV_RULE(symbol, name, summary) TPV_RULE_##symbol,
#define TPV_THRESHOLD(symbol, name, value, summary)
#include "common/catalog/rules.def"
#undef TPV_RULE
#undef TPV_THRESHOLD
    TPV_RULE_COUNT
};

enum tpv_threshold {
#define TPV_RULE(symbol, name, summary)
#define TPV_THRESHOLD(symbol, name, value, summary) TPV_THRESHOLD_##symbol,
#include "common/catalog/rules.def"
#undef TPV_RULE
#undef TPV_THRESHOLD
    TPV_THRESHOLD_COUNT
};

const char *tpv_rule_name(enum tpv_rule rule);
const char *tpv_threshold_name(enum tpv_threshold threshold);

bool tpv_rule_waived(const struct tpv_settings *settings, enum tpv_rule rule);
double tpv_threshold(const struct tpv_settings *settings, enum tpv_threshold threshold);

#endif
