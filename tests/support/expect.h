/* For tests of findings and of the settings that govern them. */
#ifndef TPV_TESTS_SUPPORT_EXPECT_H
#define TPV_TESTS_SUPPORT_EXPECT_H

#include "common/model/result.h"

/* Notes in the file of TPV_PROVOKED that a test has brought this about: see tests/provoked.sh. */
void note_provoked(enum tpv_id id, enum tpv_verdict verdict);

/* Asserts the error's id, and notes it. */
void expect_error(const struct tpv_error *err, enum tpv_id id);

/* Replaces an option's value, given as a user would write it. NULL reads as "". */
void set_option(struct tpv_settings *settings, const char *name, const char *value);

#endif
