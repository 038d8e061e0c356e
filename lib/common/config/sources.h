/* Where options come from. Each source may be read in any order, since a value knows its own. */
#ifndef TPV_CONFIG_SOURCES_H
#define TPV_CONFIG_SOURCES_H

#include "common/config/config.h"
#include "common/config/options.h"

#define TPV_MAX_CONFIG_BYTES (64 * TPV_KIB)

/* Each beats those before it. */
enum tpv_source { TPV_FROM_DEFAULT, TPV_FROM_FILE, TPV_FROM_ENVIRONMENT, TPV_FROM_ARGUMENTS };

struct tpv_config {
    struct tpv_values values;
    enum tpv_source sources[TPV_MAX_OPTIONS];
    int lines[TPV_MAX_OPTIONS]; /* of those that come from the file */
    struct tpv_progress progress;
    const tpv_bootstrap *bootstrap;
    struct tpv_refusal why;
    char shown[TPV_MAX_VALUE + 1];
};

/* Checks a value for tpv_option(index), and keeps it unless a higher source gave one, or its own is
 * TPV_FROM_DEFAULT. All return -1 with config->why set. */
int tpv_config_apply(tpv_config *config, size_t index, const char *value, enum tpv_source source);

int tpv_config_read_arguments(tpv_config *config, int argc, const char *const argv[]);
int tpv_config_read_environment(tpv_config *config, const char *const variables[]);
int tpv_config_read_file(tpv_config *config, const char *path, bool must_exist);

/* A file's contents, which it cuts up. text[length] is '\0'. */
int tpv_config_read_text(tpv_config *config, const char *path, char *text, size_t length);

#endif
