/* An srun that has been started only so that the plugin can act for a whole job, as its owner. */
#ifndef TPV_PLUGIN_ERRAND_H
#define TPV_PLUGIN_ERRAND_H

#include "plugin/request.h"

/* errand is the value of TPV_ENV_ERRAND. */
_Noreturn void tpv_errand_run(const struct tpv_site *site, struct tpv_user_options *user,
                              const char *errand);

#endif
