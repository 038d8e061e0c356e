/* A made-up /sys, /proc and /dev for one test, and the stand-in NVML. */
#ifndef TPV_TESTS_SUPPORT_HEALTH_TREE_H
#define TPV_TESTS_SUPPORT_HEALTH_TREE_H

#include "common/config/settings.h"
#include "tests/support/suite.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ASSERT_HOLDS(text, part)                                                                   \
    ck_assert_msg(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)

static struct tpv_settings settings;

/* The full name of a file in the tree, whose folders then exist. */
static inline const char *place(const char *name)
{
    static char path[2 * TPV_MAX_PATH];

    snprintf(path, sizeof path, "%s/%s", settings.sysroot, name);
    for (char *slash = path + strlen(settings.sysroot); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    return path;
}

static inline void put_bytes(const char *name, const void *bytes, size_t size)
{
    FILE *file = fopen(place(name), "we");

    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

TPV_PRINTF(2) static inline void put(const char *text, const char *name_format, ...)
{
    char name[256];
    va_list args;

    va_start(args, name_format);
    vsnprintf(name, sizeof name, name_format, args);
    va_end(args);
    put_bytes(name, text, strlen(text));
}

static inline void scenario(const char *lines)
{
    put(lines, "scenario");
    setenv("TPV_NVML_SCENARIO", place("scenario"), 1);
}

static inline void tree_setup(void)
{
    const char *build = getenv("TPV_BUILD");

    settings = (struct tpv_settings){ .timeout = 120, .expect_gpus = -1, .expect_nvlinks = -1 };
    snprintf(settings.nvml_library, sizeof settings.nvml_library,
             "%s/tests/standins/nvml/.libs/libnvidia-ml.so.1", build ? build : ".");
    clearenv();
    /* With a bracket, which no listing may take for a pattern. */
    strcpy(settings.sysroot, "/tmp/tpv-[tree]-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(settings.sysroot));
}

static inline int remove_entry(const char *path, const struct stat *about, int type, struct FTW *at)
{
    (void)about, (void)type, (void)at;
    return remove(path);
}

static inline void tree_teardown(void)
{
    nftw(settings.sysroot, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

#endif
