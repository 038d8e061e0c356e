/* scontrol's records, which hold users' own words, and the words of --tp-validate-args. */
/* sources: lib/cli/fields.c plugin/words.c */
#include "cli/fields.h"
#include "plugin/words.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    char *record = tpv_record_find(text, "JobId", "7");
    struct tpv_words words = { 0 };
    struct tpv_error err;

    FUZZ_REQUIRE(!record || (strstr(text, record) && strncmp(record, "JobId=7", 7) == 0));
    FUZZ_REQUIRE(tpv_field_gpus(tpv_field(text, "GRES")) >= 0);
    FUZZ_REQUIRE(tpv_field_number(tpv_field(text, "JobId")) >= 0);
    tpv_words_split(&words, text, &err);
    FUZZ_REQUIRE((size_t)words.count <= (size + 1) / 2);
    tpv_words_clear(&words);
    free(record);
    free(text);
    return 0;
}
