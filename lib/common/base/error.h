#ifndef TPV_BASE_ERROR_H
#define TPV_BASE_ERROR_H

#include "common/base/util.h"
#include "common/catalog/findings.h"
#include "common/catalog/verdict.h"

/* Why a call returned -1. The code nearest the failure writes it once, for an operator who has
 * only this text. TPV_FAIL means that the cause is unknown, and starts a diagnosis. */
struct tpv_error {
    enum tpv_verdict verdict;
    char message[640];
    char remedy[320];
    enum tpv_id id;
};

void tpv_error_set(struct tpv_error *err, enum tpv_verdict verdict, const char *remedy,
                   const char *format, ...) TPV_PRINTF(4);

/* Fills err and yields -1. A macro, so that static analysis sees the value. */
#define tpv_fail(...) (tpv_error_set(__VA_ARGS__), -1)

#define tpv_fail_as(err, which, ...) (tpv_error_set(err, __VA_ARGS__), (err)->id = (which), -1)

#define tpv_fail_memory(err)                                                                       \
    tpv_fail(err, TPV_UNTESTED, "Give the job more host memory.", "out of host memory")

/* A mistake in our own code, which must never be blamed on the machine. */
#define tpv_fail_bug(err, ...)                                                                     \
    tpv_fail(err, TPV_UNTESTED, "This is a defect in tp-validate; please report it.", __VA_ARGS__)

#endif
