#include "rank/health/nccl_conf.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_LINES 512

static void read_file(json_t *conf, const char *folder, const char *name)
{
    char path[2 * PATH_MAX], line[512];

    snprintf(path, sizeof path, "%s%s", folder, name);

    FILE *file = fopen(path, "re");
    for (int i = 0; file && i < MAX_LINES && fgets(line, sizeof line, file); i++) {
        char *equals = strchr(line, '=');

        line[strcspn(line, "\n")] = '\0';
        if (strncmp(line, "NCCL_", 5) != 0 || !equals)
            continue;
        *equals = '\0';
        if (!json_object_get(conf, line))
            json_object_set_new(conf, line, tpv_json_text(equals + 1));
    }
    if (file)
        fclose(file);
}

json_t *tpv_nccl_conf_read(const struct tpv_settings *settings)
{
    const char *named = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    json_t *conf = json_object();

    /* NCCL asks the password database for the home, which may be a slow call to a server. */
    if (named && named[0])
        read_file(conf, "", named);
    else if (home)
        read_file(conf, home, "/.nccl.conf");
    read_file(conf, settings->sysroot, "/etc/nccl.conf");
    return conf;
}

const char *tpv_nccl_setting(const json_t *conf, const char *name)
{
    const char *value = getenv(name);

    return value ? value : tpv_json_get_text(conf, name);
}
