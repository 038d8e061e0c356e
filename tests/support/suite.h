/* Each unit test program defines its suite; main.c runs it. */
#ifndef TPV_TESTS_SUPPORT_SUITE_H
#define TPV_TESTS_SUPPORT_SUITE_H

#include "tests/support/expect.h"

#include <check.h>

/* Adds the program's tests. */
void add_tests(TCase *tests);

#endif
