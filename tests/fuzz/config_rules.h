/* What holds of a configuration after any input, for the fuzzers and the property tests. */
#ifndef TPV_TESTS_FUZZ_CONFIG_RULES_H
#define TPV_TESTS_FUZZ_CONFIG_RULES_H

#include "common/base/text.h"
#include "common/config/sources.h"
#include "tests/fuzz/fuzz.h"

static inline void require_one_clean_line(const char *text)
{
    char *copy = fuzz_text((const uint8_t *)text, strlen(text));

    tpv_text_clean(copy);
    FUZZ_REQUIRE(*text && strcmp(copy, text) == 0);
    free(copy);
}

/* Each value that was given is accepted again as it is shown, and then shown the same. */
static inline void require_round_trip(tpv_config *config)
{
    tpv_config *copy = tpv_config_new();
    const char *key;

    for (size_t i = 0; (key = tpv_option_name(i)); i++) {
        if (!tpv_config_given(config, key))
            continue;

        const char *shown = tpv_config_get(config, key);
        FUZZ_REQUIRE(tpv_config_set(copy, key, shown) == 0);
        FUZZ_REQUIRE(strcmp(tpv_config_get(copy, key), shown) == 0);
    }
    tpv_config_free(copy);
}

/* status is what reading the input returned. */
static inline void require_sound(tpv_config *config, int status)
{
    struct tpv_settings settings;

    require_round_trip(config);
    if (status < 0 || tpv_config_settle(config, &settings) < 0) {
        require_one_clean_line(tpv_config_error(config));
        return;
    }
    FUZZ_REQUIRE(settings.checks && settings.timeout > 0 && settings.duration > 0);
    FUZZ_REQUIRE(settings.ranks >= 0 && settings.ranks <= TPV_MAX_LOCAL_RANKS);
    FUZZ_REQUIRE(settings.ndrills >= 0 && settings.ndrills <= TPV_MAX_DRILLS);
    FUZZ_REQUIRE(settings.level <= TPV_DEEP && settings.on_untested != TPV_ACTION_REQUEUE);
}

#endif
