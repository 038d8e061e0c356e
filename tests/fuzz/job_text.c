/* A job's requests for resources, the words of --tp-validate-args, and its command. */
/* sources: plugin/program.c plugin/tres.c */
#include "common/base/strings.h"
#include "plugin/program.h"
#include "plugin/tres.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct tpv_strings words = { 0 }, quoted = { 0 }, again = { 0 };
    struct tpv_user_program program;
    struct tpv_error err;

    FUZZ_REQUIRE(tpv_tres_gpus(text) >= 0);
    tpv_tres_memory(text);
    tpv_strings_split(&words, text, "the line", &err);
    FUZZ_REQUIRE((size_t)words.count <= (size + 1) / 2);

    tpv_strings_add_quoted(&quoted, "", &words);
    FUZZ_REQUIRE(tpv_strings_split(&again, quoted.list[0], "it", &err) == 0 &&
                 again.count == words.count);
    for (int i = 0; i < words.count; i++)
        FUZZ_REQUIRE(strcmp(words.list[i], again.list[i]) == 0);

    tpv_user_program_read(&program, words.list);
    FUZZ_REQUIRE(program.launcher.count + program.changes.count + program.words.count <=
                 words.count);
    tpv_user_program_clear(&program);
    tpv_strings_clear(&quoted);
    tpv_strings_clear(&again);
    tpv_strings_clear(&words);
    free(text);
    return 0;
}
