#ifndef TPV_CATALOG_THRESHOLDS_H
#define TPV_CATALOG_THRESHOLDS_H

enum tpv_threshold {
#define THRESHOLD(symbol, name, value, summary) TPV_THRESHOLD_##symbol,
#include "common/catalog/thresholds.def"
#undef THRESHOLD
    TPV_THRESHOLD_COUNT
};

const char *tpv_threshold_name(enum tpv_threshold threshold);
double tpv_threshold_default(enum tpv_threshold threshold);

#endif
