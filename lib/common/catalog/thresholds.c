#include "common/catalog/thresholds.h"

static const struct {
    const char *name;
    double value;
} thresholds[] = {
#define THRESHOLD(symbol, name, value, summary) { name, value },
#include "common/catalog/thresholds.def"
#undef THRESHOLD
};

const char *tpv_threshold_name(enum tpv_threshold threshold)
{
    return thresholds[threshold].name;
}

double tpv_threshold_default(enum tpv_threshold threshold)
{
    return thresholds[threshold].value;
}
