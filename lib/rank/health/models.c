/* What a GPU's name tells of how it is wired. NVML has no call for it. */
#include "rank/health/snapshot.h"

#include <ctype.h>
#include <string.h>

static bool has_word(const char *name, const char *word)
{
    for (const char *at = name; (at = strcasestr(at, word)); at++)
        if ((at == name || !isalnum((unsigned char)at[-1])) &&
            !isalnum((unsigned char)at[strlen(word)]))
            return true;
    return false;
}

enum tpv_form tpv_model_form(const char *name)
{
    static const char *const modules[] = { "H200", "H20",   "GH200", "B100",
                                           "B200", "GB200", "B300",  "GB300" };

    if (has_word(name, "PCIe") || has_word(name, "NVL"))
        return TPV_FORM_CARD;
    if (strstr(name, "SXM") || strstr(name, "HBM3"))
        return TPV_FORM_MODULE;
    for (size_t i = 0; i < TPV_COUNT(modules); i++)
        if (has_word(name, modules[i]))
            return TPV_FORM_MODULE;
    return has_word(name, "H100") || has_word(name, "H800") ? TPV_FORM_EITHER : TPV_FORM_CARD;
}

int tpv_model_capped_nvlinks(const char *name)
{
    return has_word(name, "A800") || has_word(name, "H800") ? 8 : 0;
}
