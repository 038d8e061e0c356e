#include "tests/fuzz/config_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    tpv_config *config = tpv_config_new();
    const int status = tpv_config_set(config, "inject", text);

    require_sound(config, status);
    FUZZ_REQUIRE(status == 0 || !*tpv_config_get(config, "inject"));
    tpv_config_free(config);
    free(text);
    return 0;
}
