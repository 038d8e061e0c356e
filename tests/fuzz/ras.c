/* Whatever a job answers on the port of NCCL's RAS. */
/* sources: lib/rank/ras/answer.c */
#include "common/base/text.h"
#include "rank/ras/answer.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct tpv_ras_answer answer;

    tpv_ras_parse(text, &answer);
    FUZZ_REQUIRE(answer.count >= 0 && answer.count <= TPV_RAS_SUSPECTS);
    for (struct tpv_ras_suspect *it = answer.suspects; it < answer.suspects + answer.count; it++) {
        const struct tpv_ras_suspect given = *it;

        tpv_text_clean(it->what);
        tpv_text_clean(it->address);
        FUZZ_REQUIRE(strcmp(given.what, it->what) == 0 && strcmp(given.address, it->address) == 0);
        FUZZ_REQUIRE(it->trouble != TPV_RAS_LAGS || (it->launched >= 0 && it->launched < it->most));
    }

    struct tpv_ras_answer same = answer;
    tpv_ras_keep_lasting(&answer, &same);
    FUZZ_REQUIRE(same.count == answer.count);
    free(text);
    return 0;
}
