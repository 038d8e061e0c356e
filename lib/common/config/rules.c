#include "common/config/rules.h"

#include <stdlib.h>
#include <string.h>

static const char *const rule_names[] = {
#define TPV_RULE(symbol, name, summary) name,
#define TPV_THRESHOLD(symbol, name, value, summary)
#include "common/catalog/rules.def"
#undef TPV_RULE
#undef TPV_THRESHOLD
};

static const struct {
    const char *name;
    double value;
} thresholds[] = {
#define TPV_RULE(symbol, name, summary)
#define TPV_THRESHOLD(symbol, name, value, summary) { name, value },
#include "common/catalog/rules.def"
#undef TPV_RULE
#undef TPV_THRESHOLD
};

const char *tpv_rule_name(enum tpv_rule rule)
{
    return rule_names[rule];
}

const char *tpv_threshold_name(enum tpv_threshold threshold)
{
    return thresholds[threshold].name;
}

/* What follows the name in the last item of a comma-separated list that has it, or NULL. */
static const char *after_name(const char *list, const char *name)
{
    const size_t length = strlen(name);
    const char *found = NULL;

    for (const char *item = list; *item; item += strspn(item, ",")) {
        if (strcspn(item, ":,") == length && strncmp(item, name, length) == 0)
            found = item + length;
        item += strcspn(item, ",");
    }
    return found;
}

bool tpv_rule_waived(const struct tpv_settings *settings, enum tpv_rule rule)
{
    return after_name(settings->waive, rule_names[rule]) != NULL;
}

double tpv_threshold(const struct tpv_settings *settings, enum tpv_threshold threshold)
{
    const char *rest = after_name(settings->thresholds, thresholds[threshold].name);

    return rest && *rest == ':' ? strtod(rest + 1, NULL) : thresholds[threshold].value;
}
