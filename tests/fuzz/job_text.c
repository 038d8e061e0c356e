/* A job's requests for resources, and the words of --tp-validate-args. */
/* sources: plugin/tres.c plugin/words.c */
#include "plugin/tres.h"
#include "plugin/words.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct tpv_words words = { 0 };
    struct tpv_error err;

    FUZZ_REQUIRE(tpv_tres_gpus(text) >= 0);
    tpv_tres_memory(text);
    tpv_words_split(&words, text, &err);
    FUZZ_REQUIRE((size_t)words.count <= (size + 1) / 2);
    tpv_words_clear(&words);
    free(text);
    return 0;
}
