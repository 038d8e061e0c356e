/* A node's history, as a crash or a stranger may have left it; and a host list. */
/* sources: lib/common/history/{event,thin}.c lib/common/base/{map,pool}.c */
#include "common/base/hostlist.h"
#include "common/history/store.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size), *thinned = NULL;
    struct tpv_strings names = { 0 };
    struct tpv_pool pool = { 0 };
    struct tpv_error err;
    size_t length;
    FILE *out = open_memstream(&thinned, &length);

    FUZZ_REQUIRE(tpv_host_names(&names, text, &err) < 0 || names.count > 0);
    for (int i = 0; i < names.count; i++)
        FUZZ_REQUIRE(*names.list[i] && !strchr(names.list[i], '/') &&
                     !strchr(".-", *names.list[i]));

    const struct tpv_events events = tpv_events_read(text, size, &pool);
    tpv_history_thin(out, events);
    fclose(out);

    const struct tpv_events again = tpv_events_read(thinned, length, &pool);
    FUZZ_REQUIRE(again.count == events.count && !again.damaged && !again.later);
    tpv_strings_clear(&names);
    tpv_pool_free(&pool);
    free(thinned);
    free(text);
    return 0;
}
