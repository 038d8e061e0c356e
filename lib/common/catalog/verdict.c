#include "common/catalog/verdict.h"

#include <string.h>

static const struct {
    const char *name;
    int status;
} verdicts[] = {
    [TPV_PASS] = { "pass", 0 }, [TPV_WARN] = { "warn", 0 },   [TPV_UNTESTED] = { "untested", 5 },
    [TPV_FAIL] = { "fail", 1 }, [TPV_SETUP] = { "setup", 4 }, [TPV_HARDWARE] = { "hardware", 3 },
};

const char *tpv_verdict_name(enum tpv_verdict verdict)
{
    return verdicts[verdict].name;
}

const char *tpv_verdict_word(size_t verdict)
{
    return verdict <= TPV_HARDWARE ? verdicts[verdict].name : NULL;
}

int tpv_verdict_status(enum tpv_verdict verdict)
{
    return verdicts[verdict].status;
}

enum tpv_verdict tpv_verdict_from_name(const char *name)
{
    for (int v = TPV_PASS; name && v <= TPV_HARDWARE; v++)
        if (strcmp(name, verdicts[v].name) == 0)
            return (enum tpv_verdict)v;
    return TPV_FAIL;
}
