/* A job's requests for resources, and the words of --tp-validate-args. */
/* sources: plugin/tres.c plugin/strings.c */
#include "plugin/strings.h"
#include "plugin/tres.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct tpv_strings words = { 0 };
    struct tpv_error err;

    FUZZ_REQUIRE(tpv_tres_gpus(text) >= 0);
    tpv_tres_memory(text);
    tpv_strings_split(&words, text, &err);
    FUZZ_REQUIRE((size_t)words.count <= (size + 1) / 2);
    tpv_strings_clear(&words);
    free(text);
    return 0;
}
