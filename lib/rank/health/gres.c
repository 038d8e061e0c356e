#include "rank/health/gres.h"

#include "common/base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define MAX_BRACKETS 4

/* Whether ranges such as "01-04,7]" hold the number in the first `digits` characters of text. */
static bool numbers_hold(const char *ranges, const char *text, int digits)
{
    char wanted[16], padded[32], *end;

    snprintf(wanted, sizeof wanted, "%.*s", digits, text);
    const unsigned long number = strtoul(wanted, NULL, 10);

    while (isdigit((unsigned char)*ranges)) {
        const unsigned long low = strtoul(ranges, &end, 10);
        const int width = (int)TPV_MIN(end - ranges, 16);
        const unsigned long high = *end == '-' ? strtoul(end + 1, &end, 10) : low;

        snprintf(padded, sizeof padded, "%0*lu", width, number);
        if (low <= number && number <= high && strcmp(padded, wanted) == 0)
            return true;
        ranges = end + (*end == ',');
    }
    return false;
}

static bool item_matches(const char *item, const char *name, int brackets)
{
    for (; *item && *item != ',' && *item != '['; item++, name++)
        if (*item != *name)
            return false;
    if (*item != '[')
        return !*name;

    const char *close = strchr(item, ']');
    if (!close || brackets == MAX_BRACKETS)
        return false;
    for (int digits = 1; digits < 10 && isdigit((unsigned char)name[digits - 1]); digits++)
        if (numbers_hold(item + 1, name, digits) &&
            item_matches(close + 1, name + digits, brackets + 1))
            return true;
    return false;
}

bool tpv_ranges_hold(const char *list, const char *name)
{
    bool inside = false;

    for (const char *at = list; *at; at++) {
        if ((at == list || (at[-1] == ',' && !inside)) && item_matches(at, name, 0))
            return true;
        inside = *at == '[' || (inside && *at != ']');
    }
    return false;
}

enum { NODE, NAME, FILES, LINKS, AUTODETECT, GRES, CONSTRAIN, KEYS };

static void split(char *line, const char *values[KEYS])
{
    static const char *const keys[KEYS] = { "NodeName",        "Name",       "File",
                                            "Links",           "AutoDetect", "Gres",
                                            "ConstrainDevices" };
    char *rest;

    line[strcspn(line, "#")] = '\0';
    for (char *word = strtok_r(line, " \t\r\n", &rest); word;
         word = strtok_r(NULL, " \t\r\n", &rest)) {
        char *value = strchr(word, '=');

        if (!value)
            continue;
        *value++ = '\0';
        value += *value == '"';
        value[strcspn(value, "\"")] = '\0';
        for (int key = 0; key < KEYS; key++)
            if (strcasecmp(word, keys[key]) == 0 || (key == FILES && !strcasecmp(word, "Files")))
                values[key] = value;
    }
}

static void add_files(const char *list, struct tpv_gres *gres)
{
    bool any = false;

    for (int minor = 0; minor < TPV_MAX_MINORS; minor++) {
        char file[32];

        snprintf(file, sizeof file, "/dev/nvidia%d", minor);
        if (!tpv_ranges_hold(list, file))
            continue;
        gres->files += !gres->minors[minor];
        gres->minors[minor] = any = true;
    }
    gres->unclear |= !any;
}

static bool is_sharing(const char *names)
{
    return names && (strstr(names, "shard") || strstr(names, "mps"));
}

void tpv_gres_parse(char *line, const char *node, struct tpv_gres *gres)
{
    const char *values[KEYS] = { 0 };

    split(line, values);
    if (values[NODE] && strcasecmp(values[NODE], "DEFAULT") != 0 &&
        !tpv_ranges_hold(values[NODE], node))
        return;
    gres->shared |= is_sharing(values[NAME]) || is_sharing(values[GRES]);
    if (values[CONSTRAIN])
        gres->constrained = strchr("yYtT1", *values[CONSTRAIN]) && *values[CONSTRAIN];
    if (values[AUTODETECT])
        gres->autodetect = strcasecmp(values[AUTODETECT], "nvml") == 0;
    if (!values[NAME] || strcasecmp(values[NAME], "gpu") != 0)
        return;
    gres->unclear |= values[LINKS] != NULL;
    if (values[FILES])
        add_files(values[FILES], gres);
}

static void read_file(const char *folder, const char *name, const char *node, struct tpv_gres *gres)
{
    char path[PATH_MAX], *line = NULL;
    size_t size = 0;

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    while (getline(&line, &size, file) > 0) {
        if (strcmp(name, "gres.conf") == 0 && strncasecmp(line, "include", 7) == 0)
            gres->unclear = true;
        tpv_gres_parse(line, node, gres);
    }
    free(line);
    fclose(file);
}

static void find_folder(const char *sysroot, char *out, size_t size)
{
    const char *conf = getenv("SLURM_CONF");
    const char *slash = conf ? strrchr(conf, '/') : NULL;

    if (slash) {
        snprintf(out, size, "%.*s", (int)(slash - conf), conf);
        return;
    }
    snprintf(out, size, "%s/run/slurm/conf", sysroot); /* where a configless slurmd keeps them */
    if (access(out, X_OK) != 0)
        snprintf(out, size, "%s/etc/slurm", sysroot);
}

void tpv_gres_read(const char *sysroot, struct tpv_gres *out)
{
    char folder[PATH_MAX], node[256] = "";

    *out = (struct tpv_gres){ 0 };
    tpv_text_copy(node, sizeof node, getenv("SLURMD_NODENAME"));
    if (!*node && gethostname(node, sizeof node - 1) == 0)
        node[strcspn(node, ".")] = '\0';
    find_folder(sysroot, folder, sizeof folder);
    read_file(folder, "gres.conf", node, out);
    read_file(folder, "slurm.conf", node, out);
    read_file(folder, "cgroup.conf", node, out);
}
