#include "tests/fuzz/config_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    tpv_config *config = tpv_config_new();

    require_sound(config, tpv_config_read_text(config, "fuzz.conf", text, size));
    FUZZ_REQUIRE(strcmp(tpv_config_get(config, "prolog"), "off") == 0);
    tpv_config_free(config);
    free(text);
    return 0;
}
