/* The one table behind the command line, the environment, the configuration file and --help. */
#ifndef TPV_CONFIG_OPTIONS_H
#define TPV_CONFIG_OPTIONS_H

#include "common/config/settings.h"
#include "common/config/words.h"

#define TPV_MAX_VALUE 4095 /* bytes in one option's value */
#define TPV_MAX_OPTIONS 48

/* What the options say, before the defaults that depend on each other. */
struct tpv_values {
    struct tpv_settings settings;
    tpv_check_set chosen, skipped;
    char file[TPV_MAX_PATH];
};

struct tpv_option;

struct tpv_type {
    /* May cut text up. A list adds to what field holds. */
    int (*parse)(const struct tpv_option *option, char *text, void *field, struct tpv_refusal *why);
    /* Appends text that parses to the same value. */
    void (*show)(const struct tpv_option *option, const void *field, char *out, size_t size);
    /* Only lists have this: empties field. */
    void (*clear)(void *field);
};

struct tpv_option {
    const char *name;
    const char *placeholder; /* NULL for a switch */
    const char *help;
    const struct tpv_type *type;
    size_t offset, size;   /* of its field in struct tpv_values */
    tpv_vocabulary *words; /* that its value is made of, or NULL */
    int least, most;
};

/* NULL past the last. */
const struct tpv_option *tpv_option(size_t index);
const char *tpv_option_name(size_t index);

extern const struct tpv_type tpv_type_switch, tpv_type_word, tpv_type_count, tpv_type_seed,
    tpv_type_duration, tpv_type_bandwidth, tpv_type_text, tpv_type_command;
extern const struct tpv_type tpv_type_checks, tpv_type_drills, tpv_type_ports, tpv_type_thresholds,
    tpv_type_waivers;

/* The vocabularies of the lists. */
const char *tpv_check_word(size_t index);
const char *tpv_threshold_word(size_t index);
const char *tpv_id_word(size_t index);
const char *tpv_drill_word(size_t index);

/* As tpv_word_choose, without listing every id. */
int tpv_id_choose(const char *name, enum tpv_id *out, struct tpv_refusal *why);

#endif
