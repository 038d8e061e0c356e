#include "plugin/request.h"

#include "common/base/text.h"
#include "common/config/sources.h"
#include "common/handoff/protocol.h"
#include "plugin/srun_line.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define MAX_ARGS_BYTES 16384

bool tpv_user_turned_off(const struct tpv_user_options *user)
{
    return user->level && strcasecmp(user->level, "off") == 0;
}

int tpv_options_parse(const struct tpv_strings *options, tpv_config **config,
                      struct tpv_settings *settings, struct tpv_error *err)
{
    *config = tpv_config_new();
    if (!*config || options->incomplete)
        return tpv_fail_memory(err);
    if (tpv_config_parse(*config, options->count, options->list) < 0 ||
        tpv_config_settle(*config, settings) < 0)
        return tpv_fail_with(err, TPV_ID_BAD_OPTION, "", "%s", tpv_config_error(*config));
    return 0;
}

/* The plugin's arguments become options, but must yield to the user's variables. */
static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value;
}

/* The file is read at submission and again by the ranks, which --chdir puts elsewhere. */
static void anchor_config(struct tpv_strings *options, const char *folder)
{
    tpv_config *config = tpv_config_new();
    char here[PATH_MAX];

    if (!folder)
        folder = getcwd(here, sizeof here);
    if (config && folder && tpv_config_read_arguments(config, options->count, options->list) == 0 &&
        tpv_config_read_environment(config, (const char *const *)environ) == 0 &&
        tpv_config_given(config, "config")) {
        const char *path = tpv_config_get(config, "config");

        if (path[0] && path[0] != '/')
            tpv_strings_add(options, "--config=%s/%s", folder, path);
    }
    tpv_config_free(config);
}

static int gather_options(struct tpv_strings *options, const struct tpv_site *site,
                          const struct tpv_user_options *user, struct tpv_error *err)
{
    const char *level = user->level ? user->level : site->default_level;

    if (level && *level && !tpv_is_level(level))
        return tpv_fail_with(err, TPV_ID_BAD_OPTION,
                             "Choose quick, standard, deep, passive or off.",
                             "--tp-validate has no level '%.64s'", level);
    if (site->config && !is_set("TP_VALIDATE_CONFIG"))
        tpv_strings_add(options, "--config=%s", site->config);
    if (level && *level && (user->level || !is_set("TP_VALIDATE_LEVEL")))
        tpv_strings_add(options, "--level=%s", level);
    if (user->args && strlen(user->args) > MAX_ARGS_BYTES)
        return tpv_fail_with(err, TPV_ID_BAD_OPTION,
                             "Put the options in a file, and name it with --config.",
                             "--tp-validate-args is longer than %d bytes", MAX_ARGS_BYTES);
    if (user->args && tpv_strings_split(options, user->args, "--tp-validate-args", err) < 0)
        return -1;
    anchor_config(options, user->folder);
    return 0;
}

static bool has_option(const struct tpv_strings *options, const char *start)
{
    for (int i = 0; i < options->count; i++)
        if (strncmp(options->list[i], start, strlen(start)) == 0)
            return true;
    return false;
}

static int adapt(struct tpv_request *request, const tpv_config *config, bool by_user,
                 struct tpv_error *err)
{
    if (request->settings.prolog)
        return tpv_fail_with(err, TPV_ID_BAD_OPTION,
                             "Leave it out: a job's own validation drains no node.",
                             "--prolog is for a node's prolog, and not for a job");
    if (!by_user && !tpv_config_given(config, "on-untested"))
        request->settings.on_untested = TPV_ACTION_CONTINUE;
    if (!by_user && !tpv_config_given(config, "after"))
        request->settings.after = TPV_AFTER_PASSIVE;
    request->by_user = by_user;
    request->has_launcher =
        has_option(&request->options, "--launcher") || is_set("TP_VALIDATE_LAUNCHER");
    request->has_on_fail = tpv_config_given(config, "on-fail");
    request->wants_report =
        has_option(&request->options, "--format") || has_option(&request->options, "--verbose");
    request->has_format = tpv_config_given(config, "format") || request->settings.verbose;
    return 0;
}

int tpv_request_make(struct tpv_request *request, const struct tpv_site *site,
                     const struct tpv_user_options *user, struct tpv_error *err)
{
    tpv_config *config = NULL;
    int result = -1;

    memset(request, 0, sizeof *request);
    if (gather_options(&request->options, site, user, err) == 0 &&
        tpv_options_parse(&request->options, &config, &request->settings, err) == 0)
        result = adapt(request, config, user->level != NULL, err);
    /* The parser lists every valid choice, which is more than err holds. */
    if (result < 0 && config && !*err->remedy)
        tpv_text_copy(request->refusal, sizeof request->refusal, tpv_config_error(config));
    else if (result < 0)
        snprintf(request->refusal, sizeof request->refusal, "%s. %s", err->message, err->remedy);
    tpv_config_free(config);
    return result;
}

void tpv_request_clear(struct tpv_request *request)
{
    tpv_strings_clear(&request->options);
}

int tpv_request_refuse(const struct tpv_request *request)
{
    fprintf(stderr, TPV_LOG_PREFIX "%s\n", request->refusal);
    return TPV_EXIT_USAGE;
}

bool tpv_request_is_live(const struct tpv_site *site, const struct tpv_user_options *user)
{
    if (user->args && !user->inherits_args && !user->level && !site->default_level)
        fputs("tp-validate will not run: --tp-validate-args needs --tp-validate\n", stderr);
    return user->level ? !tpv_user_turned_off(user) : site->default_level != NULL;
}

struct tpv_settings tpv_request_check(const struct tpv_site *site,
                                      const struct tpv_user_options *user,
                                      const struct tpv_strings *line)
{
    const char *stray = tpv_line_stray_level(line, optind);
    struct tpv_request request;
    struct tpv_error err;

    if (stray) {
        fprintf(stderr,
                TPV_LOG_PREFIX "'%s' would be the program. Write --tp-validate=%s, or ./%s for a "
                               "program of that name.\n",
                stray, stray, stray);
        exit(TPV_EXIT_USAGE);
    }
    if (site->mistake && user->level)
        fprintf(stderr, TPV_SITE_MISTAKE "\n", site->mistake);
    if (tpv_request_make(&request, site, user, &err) < 0 && (user->level || user->args))
        exit(tpv_request_refuse(&request));
    tpv_request_clear(&request);
    return request.settings;
}
