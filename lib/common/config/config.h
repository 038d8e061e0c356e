/* The handle behind tpv_config_*. This folder needs nothing but libc, since the plugin uses it. */
#ifndef TPV_CONFIG_CONFIG_H
#define TPV_CONFIG_CONFIG_H

#include "common/config/settings.h"
#include "tpvalidate.h"

struct tpv_progress {
    void (*fn)(void *arg, const char *check, double done);
    void *arg;
    void (*assembled)(void *arg);
    void *assembled_arg;
    void (*activity)(void *arg, const char *what);
    void *activity_arg;
    void (*container)(void *arg, int done);
    void *container_arg;
    double container_seconds;
};

/* The settings in force, with the defaults that depend on other options filled in. -1, with
 * tpv_config_error set, where options contradict each other. */
int tpv_config_settle(tpv_config *config, struct tpv_settings *out);

/* Whether the file, the environment or an option gave that key. */
bool tpv_config_given(const tpv_config *config, const char *key);

struct tpv_progress tpv_config_progress(const tpv_config *config);
const tpv_bootstrap *tpv_config_bootstrap(const tpv_config *config);

/* Sets what tpv_config_error returns. */
void tpv_config_refuse(tpv_config *config, const struct tpv_error *why);

#endif
