#include "diagnose/diagnose.h"

#include <sys/resource.h>

void tpv_facts_collect(const struct tpv_settings *settings, json_t *facts)
{
    struct rlimit limit;

    (void)settings;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        json_object_set_new(facts, "nofile", json_integer((json_int_t)limit.rlim_cur));
}
