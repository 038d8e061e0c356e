/* Small files of /sys and /proc. */
#ifndef TPV_BASE_SYSFS_H
#define TPV_BASE_SYSFS_H

#include "common/base/util.h"

#include <glob.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Reads what fits, and terminates it. Returns the number of bytes, or -1. */
long tpv_file_bytes(void *out, size_t size, const char *path);

/* The same, without the final newline, which may be missing. False leaves out empty. */
bool tpv_file_text(char *out, size_t size, const char *path_format, ...) TPV_PRINTF(3);

/* The value on the line of text that starts with key. False leaves out alone. */
bool tpv_file_field(const char *text, const char *key, char *out, size_t size);

/* The sorted paths that match pattern under root, which is no pattern. The caller frees them. */
void tpv_file_list(glob_t *out, const char *root, const char *pattern);

/* The number that text starts with. */
bool tpv_number(const char *text, int base, uint64_t *out);

static inline bool tpv_is_roots_alone(const struct stat *about)
{
    return about->st_uid == 0 && !(about->st_mode & (S_IWGRP | S_IWOTH));
}

#endif
