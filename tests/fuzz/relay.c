/* What a job writes for the slurmd log, which root reads. */
/* sources: lib/common/handoff/relay.c */
#include "common/handoff/relay.h"
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static int lines;

static void check_line(const char *line)
{
    char cleaned[TPV_RELAY_MAX_LINE];

    FUZZ_REQUIRE(++lines <= TPV_RELAY_MAX_LINES);
    FUZZ_REQUIRE(strncmp(line, "tp-validate: job=7 ", strlen("tp-validate: job=7 ")) == 0);
    FUZZ_REQUIRE(!strstr(line, "when=") || strcmp(strstr(line, "when="), "when=after") == 0);
    FUZZ_REQUIRE(!strstr(line, "action=drain"));
    tpv_text_copy(cleaned, sizeof cleaned, line);
    tpv_text_clean(cleaned);
    FUZZ_REQUIRE(strcmp(cleaned, line) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lines = 0;
    tpv_relay((const char *)data, size, 7, check_line);
    return 0;
}
