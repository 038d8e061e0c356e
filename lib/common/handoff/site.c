#include "common/handoff/site.h"

#include "common/base/strings.h"
#include "common/catalog/checks.h"
#include "common/handoff/protocol.h"

#include <string.h>
#include <strings.h>

bool tpv_is_level(const char *word)
{
    for (int level = TPV_QUICK; level <= TPV_READ_ONLY; level++)
        if (strcasecmp(word, tpv_level_name((enum tpv_level)level)) == 0)
            return true;
    return false;
}

static const char *value_of(const char *argument, const char *key)
{
    return strncasecmp(argument, key, strlen(key)) == 0 ? argument + strlen(key) : NULL;
}

static bool take_path(const char *argument, const char *key, const char **path)
{
    const char *value = value_of(argument, key);

    if (!value || value[0] != '/')
        return false;
    *path = value;
    return true;
}

static bool take(struct tpv_site *site, const char *argument)
{
    const char *level = value_of(argument, "default=");
    const char *prolog = value_of(argument, "prolog=");
    const char *epilog = value_of(argument, "epilog=");

    if (level) {
        site->default_level = tpv_is_level(level) ? level : NULL;
        return site->default_level || strcasecmp(level, "off") == 0;
    }
    if (prolog) {
        site->prolog = strcasecmp(prolog, "on") == 0;
        return site->prolog || strcasecmp(prolog, "off") == 0;
    }
    if (epilog) {
        site->epilog = strcasecmp(epilog, "failed") == 0;
        site->has_epilog = site->epilog || strcasecmp(epilog, "off") == 0;
        return site->has_epilog;
    }
    return take_path(argument, "config=", &site->config) ||
           take_path(argument, "command=", &site->command) ||
           take_path(argument, "state=", &site->state);
}

struct tpv_site tpv_site_read(int argc, char **argv)
{
    static struct tpv_strings copies; /* srun frees Slurm's before it exits */
    struct tpv_site site = { .command = TPV_BINDIR "/tp-validate", .state = TPV_STATE_DIR };

    for (int i = 0; i < argc; i++) {
        const int at = copies.count;

        tpv_strings_add(&copies, "%s", argv[i]);
        if (copies.count > at && !take(&site, copies.list[at]) && !site.mistake)
            site.mistake = copies.list[at];
    }
    if (!site.has_epilog)
        site.epilog = site.prolog;
    return site;
}
