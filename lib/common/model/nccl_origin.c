#include "common/model/nccl_origin.h"

#include "common/config/words.h"

TPV_VOCABULARY(ways, "option", "preload", "program", "python", "active-environment", "loader")
TPV_VOCABULARY(sources, "option", "environment", "container", "system")

const char *tpv_nccl_found_word(size_t found)
{
    return ways(found);
}

const char *tpv_nccl_source_word(size_t source)
{
    return sources(source);
}
