#ifndef TPV_CATALOG_VERDICT_H
#define TPV_CATALOG_VERDICT_H

#include <stddef.h>

/* In order of gravity: the gravest finding is the verdict. */
enum tpv_verdict { TPV_PASS, TPV_WARN, TPV_UNTESTED, TPV_FAIL, TPV_SETUP, TPV_HARDWARE };

/* The exit status for a bad option or configuration file, which has no verdict. */
#define TPV_EXIT_USAGE 2

const char *tpv_verdict_name(enum tpv_verdict verdict);
const char *tpv_verdict_word(size_t verdict); /* NULL past the last */
int tpv_verdict_status(enum tpv_verdict verdict);

/* A name that is no verdict, or NULL, reads as TPV_FAIL: garbage never passes and never drains. */
enum tpv_verdict tpv_verdict_from_name(const char *name);

#endif
