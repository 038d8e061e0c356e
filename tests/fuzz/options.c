/* Each line is an argument, and also a variable of a second configuration. */
#include "tests/fuzz/config_rules.h"

#define MAX_WORDS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size), *rest = text;
    tpv_config *from_arguments = tpv_config_new(), *from_variables = tpv_config_new();
    const char *words[MAX_WORDS + 1] = { NULL };
    int count = 0;

    while (rest && count < MAX_WORDS)
        words[count++] = strsep(&rest, "\n");
    require_sound(from_arguments, tpv_config_read_arguments(from_arguments, count, words));
    require_sound(from_variables, tpv_config_read_environment(from_variables, words));
    FUZZ_REQUIRE(strcmp(tpv_config_get(from_variables, "prolog"), "off") == 0);
    tpv_config_free(from_arguments);
    tpv_config_free(from_variables);
    free(text);
    return 0;
}
