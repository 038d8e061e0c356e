/* --report: the file is either the old report or the whole new one. */
#ifndef TPV_BASE_WHOLE_FILE_H
#define TPV_BASE_WHOLE_FILE_H

#include "common/base/error.h"

/* Before the checks: whether the report can be written. Leaves an existing file alone. */
int tpv_whole_file_check(const char *path, struct tpv_error *err);

/* text is NULL where there was no memory to make it. */
int tpv_whole_file_write(const char *path, const char *text, struct tpv_error *err);

#endif
