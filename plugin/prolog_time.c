#include "plugin/prolog_time.h"

#include "common/base/util.h"
#include "common/config/time_limits.h"
#include "plugin/request.h"

#include <slurm/slurm.h>

#ifndef PROLOG_FLAG_DEFER_BATCH
#define PROLOG_FLAG_DEFER_BATCH 0x8000 /* before release 22.05: never set */
#endif

#define LARGE_NODE_GPUS 16

double tpv_prolog_limit(const struct tpv_settings *settings)
{
    return 3 * tpv_time_limits(settings, LARGE_NODE_GPUS).timeout + 200;
}

double tpv_prolog_seconds(const struct tpv_site *site)
{
    struct tpv_settings settings = { 0 }; /* a file that is refused is not waited for */
    struct tpv_strings options = { 0 };
    struct tpv_error ignored;
    tpv_config *config;

    if (!site->prolog)
        return 0;
    tpv_strings_add(&options, "--prolog");
    if (site->config)
        tpv_strings_add(&options, "--config=%s", site->config);
    tpv_options_parse(&options, &config, &settings, &ignored);
    tpv_config_free(config);
    tpv_strings_clear(&options);
    return tpv_prolog_limit(&settings);
}

void tpv_prolog_make_srun_wait(const struct tpv_site *site)
{
    extern slurm_conf_t slurm_conf; /* srun's own, which uses this member for nothing else */
    static bool extended;           /* a heterogeneous step comes here for each component */
    const unsigned over_by_now = PROLOG_FLAG_ALLOC | PROLOG_FLAG_DEFER_BATCH;

    if (extended || (slurm_conf.prolog_flags & (over_by_now | PROLOG_FLAG_NOHOLD)) == over_by_now)
        return;
    extended = true;

    const double seconds = slurm_conf.batch_start_timeout + tpv_prolog_seconds(site);
    slurm_conf.batch_start_timeout = (uint16_t)TPV_MIN(seconds, UINT16_MAX);
}
