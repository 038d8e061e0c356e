/* What every fuzz target uses. tests/tools/fuzz.sh builds and runs them. */
#ifndef TPV_TESTS_FUZZ_FUZZ_H
#define TPV_TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_REQUIRE(condition)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* A terminated copy, which the caller frees. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = calloc(1, size + 1);

    FUZZ_REQUIRE(text);
    return size ? memcpy(text, data, size) : text;
}

#endif
