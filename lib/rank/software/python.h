/* Where a Python looks for packages, worked out from its files. */
#ifndef TPV_RANK_SOFTWARE_PYTHON_H
#define TPV_RANK_SOFTWARE_PYTHON_H

#include "common/base/strings.h"
#include "rank/software/paths.h"

struct tpv_python {
    tpv_path prefix;
    struct tpv_strings folders; /* in the order of sys.path */
};

/* The interpreter of a program that is one, or that is a script for one. */
bool tpv_python_of_program(const char *program, tpv_path interpreter);

/* The interpreter behind "uv run" or "conda run", given all of the command. */
bool tpv_python_of_runner(const char *const *words, tpv_path interpreter);

/* The interpreter of an environment, which need not have one. prefix may be NULL. */
bool tpv_python_of_prefix(const char *prefix, tpv_path interpreter);

/* The caller clears out->folders. */
void tpv_python_read(const char *interpreter, struct tpv_python *out);

/* The first file that matches, below any of its folders. */
bool tpv_python_has(const struct tpv_python *python, const char *pattern, tpv_path out);

#endif
