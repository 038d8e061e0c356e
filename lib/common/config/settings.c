#include "common/config/settings.h"

const char *tpv_level_word(size_t level)
{
    return level <= TPV_READ_ONLY ? tpv_level_name((enum tpv_level)level) : NULL;
}

const char *tpv_backend_word(size_t backend)
{
    static const char *const words[] = { "cuda", "host" };

    return backend < TPV_COUNT(words) ? words[backend] : NULL;
}

const char *tpv_when_word(size_t when)
{
    static const char *const words[] = {
        "command", "before", "after", "prolog", "epilog", "health"
    };

    return when < TPV_COUNT(words) ? words[when] : NULL;
}

bool tpv_is_waived(const struct tpv_waivers *waivers, enum tpv_id id)
{
    for (int i = 0; i < waivers->count; i++)
        if (waivers->ids[i] == id)
            return true;
    return false;
}

static const double *site_value(const struct tpv_settings *settings, enum tpv_threshold threshold)
{
    for (int i = 0; i < settings->thresholds.count; i++)
        if (settings->thresholds.set[i].which == threshold)
            return &settings->thresholds.set[i].value;
    return NULL;
}

bool tpv_threshold_is_set(const struct tpv_settings *settings, enum tpv_threshold threshold)
{
    return site_value(settings, threshold) != NULL;
}

double tpv_threshold(const struct tpv_settings *settings, enum tpv_threshold threshold)
{
    const double *value = site_value(settings, threshold);

    return value ? *value : tpv_threshold_default(threshold);
}
