/* The handle behind tpv_config_*. This folder needs nothing but libc, since the plugin uses it. */
#ifndef TPV_CONFIG_CONFIG_H
#define TPV_CONFIG_CONFIG_H

#include "common/config/settings.h"
#include "tpvalidate.h"

struct tpv_progress {
    void (*fn)(void *arg, const char *check, double done);
    void *arg;
    void (*assembled)(void);
};

/* The settings in force, with the defaults that depend on other options filled in. -1, with
 * tpv_config_error set, where options contradict each other. */
int tpv_config_settle(tpv_config *config, struct tpv_settings *out);

/* Whether the file, the environment or an option gave that key. */
bool tpv_config_given(const tpv_config *config, const char *key);

/* Has the leader call fn once the step's tasks have come, and so have all left PMIx. */
void tpv_config_on_assembly(tpv_config *config, void (*fn)(void));

struct tpv_progress tpv_config_progress(const tpv_config *config);

/* How the tasks find their leader where that is not through PMIx. */
struct tpv_launcher;
void tpv_config_set_launcher(tpv_config *config, const struct tpv_launcher *launcher);
const struct tpv_launcher *tpv_config_launcher(const tpv_config *config);

/* See the members of struct tpv_settings. */
void tpv_config_set_occasion(tpv_config *config, enum tpv_when when, double cut_off);

/* Sets what tpv_config_error returns. */
void tpv_config_refuse(tpv_config *config, const struct tpv_error *why);

#endif
