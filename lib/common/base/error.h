#ifndef TPV_BASE_ERROR_H
#define TPV_BASE_ERROR_H

#include "common/base/util.h"
#include "common/catalog/findings.h"

/* Why a call returned -1. The code nearest the failure writes it once, for an operator who has
 * only this text. The verdict is the id's. TPV_FAIL means that the cause is unknown, and starts a
 * diagnosis. */
struct tpv_error {
    enum tpv_id id;
    enum tpv_verdict verdict;
    char message[640];
    char remedy[320];
};

/* remedy is NULL for the catalogue's. */
void tpv_error_set_with(struct tpv_error *err, enum tpv_id id, const char *remedy,
                        const char *format, ...) TPV_PRINTF(4);
#define tpv_error_set(err, id, ...) tpv_error_set_with(err, id, NULL, __VA_ARGS__)

/* These fill err and yield -1. They are macros, so that static analysis sees the value. */
#define tpv_fail(...) (tpv_error_set(__VA_ARGS__), -1)
#define tpv_fail_with(...) (tpv_error_set_with(__VA_ARGS__), -1)
#define tpv_fail_memory(err) tpv_fail(err, TPV_ID_HOST_MEMORY, "out of host memory")

/* A mistake in our own code, which must never be blamed on the machine. */
#define tpv_fail_bug(err, ...) tpv_fail(err, TPV_ID_INTERNAL_ERROR, __VA_ARGS__)

#endif
