#include "rank/health/nccl_conf.h"

#include "common/base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINES 512
#define MAX_LINE 1024

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The first value of a name stands. */
static void take(struct tpv_pool *pool, struct tpv_nccl_settings *settings, const char *assignment,
                 bool in_file)
{
    char name[MAX_LINE];

    if (!starts_with(assignment, "NCCL_"))
        return;
    tpv_text_copy(name, sizeof name, assignment);

    char *value = strchr(name, '=');
    if (!value)
        return;
    *value++ = '\0';
    if (!tpv_nccl_setting(*settings, name))
        TPV_PUSH(pool, *settings,
                 { tpv_pool_text(pool, name), tpv_pool_text(pool, value), in_file });
}

static void read_file(struct tpv_pool *pool, struct tpv_nccl_settings *settings, const char *folder,
                      const char *name)
{
    char path[2 * PATH_MAX], line[MAX_LINE];

    snprintf(path, sizeof path, "%s%s", folder, name);

    FILE *file = fopen(path, "re");
    for (int i = 0; file && i < MAX_LINES && fgets(line, sizeof line, file); i++) {
        line[strcspn(line, "\n")] = '\0';
        take(pool, settings, line, true);
    }
    if (file)
        fclose(file);
}

static bool is_remark(const char *name)
{
    return starts_with(name, "NCCL_DEBUG") ||
           tpv_text_lists("NCCL_VERSION,NCCL_COMM_BLOCKING", name);
}

static struct tpv_nccl_settings read_kind(struct tpv_pool *pool, const char *sysroot, bool remarks)
{
    const char *named = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    struct tpv_nccl_settings settings = { 0 };

    for (char **entry = environ; entry && *entry; entry++)
        take(pool, &settings, *entry, false);

    /* NCCL asks the password database for the home, which may be a slow call to a server. */
    if (named && named[0])
        read_file(pool, &settings, "", named);
    else if (home)
        read_file(pool, &settings, home, "/.nccl.conf");
    read_file(pool, &settings, sysroot, "/etc/nccl.conf");

    int kept = 0;
    TPV_FOR (setting, settings)
        if (is_remark(setting->name) == remarks)
            settings.at[kept++] = *setting;
    settings.count = kept;
    return settings;
}

struct tpv_nccl_settings tpv_nccl_settings_read(struct tpv_pool *pool, const char *sysroot)
{
    return read_kind(pool, sysroot, false);
}

struct tpv_nccl_settings tpv_nccl_remarks_read(struct tpv_pool *pool, const char *sysroot)
{
    return read_kind(pool, sysroot, true);
}
