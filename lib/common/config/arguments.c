/* The command line and the environment. */
#include "common/config/sources.h"

#include <stdio.h>
#include <string.h>

#define PREFIX "TP_VALIDATE_"
#define MAX_ARGUMENTS 1024

/* Copies what precedes '='. Returns what follows it, or NULL. */
static const char *split(const char *text, char *key, size_t size)
{
    const char *equals = strchr(text, '=');

    snprintf(key, size, "%.*s", (int)TPV_MIN(strcspn(text, "="), size), text);
    return equals ? equals + 1 : NULL;
}

/* The command answers these itself, so they come here only from elsewhere, or misspelt. */
static const char *arguments(size_t index)
{
    static const char *const queries[] = { "list", "help", "version" };

    return index < TPV_COUNT(queries) ? queries[index]
                                      : tpv_option_name(index - TPV_COUNT(queries));
}

/* Returns how many words it used, or -1. next may be NULL. */
static int read_argument(tpv_config *config, const char *word, const char *next)
{
    char key[128];

    if (strncmp(word, "--", 2) != 0 || !word[2])
        return tpv_refuse(&config->why,
                          "%s is not an option; options look like --level=quick, and "
                          "tp-validate --help lists them",
                          TPV_QUOTED(word));

    const char *value = split(word + 2, key, sizeof key);
    if (tpv_word_choose(arguments, "option", key, &config->why) < 0)
        return -1;

    const int index = tpv_word_find(tpv_option_name, key);
    if (index < 0)
        return tpv_refuse(&config->why, "--%s starts no validation; run tp-validate --%s by itself",
                          key, key);
    if (value)
        return tpv_config_set(config, key, value) < 0 ? -1 : 1;
    if (next && strncmp(next, "--", 2) != 0)
        return tpv_config_set(config, key, next) < 0 ? -1 : 2;

    const struct tpv_option *option = tpv_option((size_t)index);
    if (option->type != &tpv_type_switch)
        return tpv_refuse(&config->why, "--%s needs a value, as in --%s=%s", option->name,
                          option->name, option->placeholder);
    return tpv_config_set(config, key, "on") < 0 ? -1 : 1;
}

int tpv_config_read_arguments(tpv_config *config, int argc, const char *const argv[])
{
    if (argc > MAX_ARGUMENTS)
        return tpv_refuse(&config->why, "there are more than %d arguments", MAX_ARGUMENTS);
    for (int i = 0, used; i < argc; i += used)
        if ((used = read_argument(config, argv[i], i + 1 < argc ? argv[i + 1] : NULL)) < 0)
            return -1;
    return 0;
}

/* A site's scripts may have variables of their own under our prefix, so only a near miss of one
 * of ours is taken for a mistake. */
static int refuse_if_near_a_key(tpv_config *config, const char *key)
{
    size_t slips;
    const char *nearest = tpv_word_nearest(tpv_option_name, key, &slips);
    char spelt[32];

    if (slips > TPV_MIN(strlen(nearest) / 4, 2))
        return 0;
    snprintf(spelt, sizeof spelt, "%s", nearest);
    for (char *c = spelt; *c; c++)
        *c = (char)(*c == '-' ? '_' : *c - 'a' + 'A');
    return tpv_refuse(&config->why, "unknown variable " PREFIX "%s; the nearest is " PREFIX "%s",
                      key, spelt);
}

static int read_variable(tpv_config *config, const char *variable)
{
    char key[128];
    const char *value = split(variable, key, sizeof key);
    const int index = tpv_word_find(tpv_option_name, key);

    if (!value || !*value)
        return 0;
    if (index < 0)
        return refuse_if_near_a_key(config, key);
    if (tpv_config_apply(config, (size_t)index, value, TPV_FROM_ENVIRONMENT) < 0)
        return tpv_refuse(&config->why, PREFIX "%s: %s", key, config->why.text);
    return 0;
}

int tpv_config_read_environment(tpv_config *config, const char *const variables[])
{
    for (; variables && *variables; variables++)
        if (strncmp(*variables, PREFIX, strlen(PREFIX)) == 0 &&
            read_variable(config, *variables + strlen(PREFIX)) < 0)
            return -1;
    return 0;
}
