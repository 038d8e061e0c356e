#include "cmd/subcommand.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct tpv_subcommand subcommands[] = {
    { "findings", "[ID]", "List every finding, or explain one and give its remedy.", 0,
      tpv_findings_run },
    { "explain", "JOB", "Say why a job hangs or has died, without disturbing it.",
      TPV_NEEDS_OPERAND, tpv_explain_run },
    { "history", "[HOSTLIST] [--since=TIME]",
      "Show what happened on those nodes, or rank the fleet's worst.",
      TPV_TAKES_SINCE | TPV_FOR_THE_SITE, tpv_history_run },
    { "resume", "HOSTLIST [OPTION]...", "Retest nodes that we drained, and return those that pass.",
      TPV_NEEDS_OPERAND | TPV_TAKES_OPTIONS | TPV_FOR_THE_SITE, tpv_resume_run },
    { "accept", "HOSTLIST [OPTION]...", "Test a rack in full, and rank its nodes.",
      TPV_NEEDS_OPERAND | TPV_TAKES_OPTIONS | TPV_GIVES_REPORT, tpv_accept_run },
    { "doctor", "", "Check the installation, and show the settings in force.",
      TPV_FOR_THE_SITE | TPV_JUDGES_CONFIG, tpv_doctor_run },
};

const struct tpv_subcommand *tpv_subcommand(size_t index)
{
    return index < TPV_COUNT(subcommands) ? &subcommands[index] : NULL;
}

const struct tpv_subcommand *tpv_subcommand_find(const char *word)
{
    for (size_t i = 0; word && i < TPV_COUNT(subcommands); i++)
        if (strcmp(word, subcommands[i].name) == 0)
            return &subcommands[i];
    return NULL;
}

int tpv_refuse_call(const char *format, ...)
{
    char text[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tpv_text_clean(text);
    fprintf(stderr, TPV_LOG_PREFIX "%s\n", text);
    return TPV_EXIT_USAGE;
}

int tpv_fail_call(const struct tpv_error *why)
{
    tpv_refuse_call("%s. %s", why->message, why->remedy);
    return tpv_verdict_status(TPV_UNTESTED);
}

bool tpv_call_nodes(const struct tpv_call *call, struct tpv_strings *nodes)
{
    struct tpv_error err;

    if (tpv_host_names(nodes, call->operand, &err) == 0)
        return true;
    tpv_refuse_call("'%.60s' is no host list: %s. %s", call->operand, err.message, err.remedy);
    tpv_strings_clear(nodes);
    return false;
}

void tpv_call_add_config(const struct tpv_call *call, struct tpv_strings *options)
{
    char *file = call->file ? realpath(call->file, NULL) : NULL;

    if (file)
        tpv_strings_add(options, "--config=%s", file);
    free(file);
}

void tpv_print_json(json_t *json)
{
    json_dumpf(json, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(json);
}

/* The value of that option, if the word at *i is it. */
static const char *take(const char *const argv[], int *i, const char *name)
{
    const char *word = argv[*i];

    if (strcspn(word, "=") != strlen(name) || strncmp(word, name, strlen(name)) != 0)
        return NULL;
    return word[strlen(name)] ? word + strlen(name) + 1 : argv[*i + 1] ? argv[++*i] : NULL;
}

static bool read_words(const char *const argv[], unsigned traits, struct tpv_call *call,
                       struct tpv_strings *options)
{
    tpv_strings_add(options, "--format=text"); /* the site's is for reports */
    if (traits & TPV_FOR_THE_SITE)
        tpv_strings_add(options, "--prolog");
    for (int i = 0; argv[i]; i++) {
        const char *value;

        if ((value = take(argv, &i, "--config"))) {
            tpv_strings_add(options, "--config=%s", call->file = value);
        } else if ((value = take(argv, &i, "--format"))) {
            tpv_strings_add(options, "--format=%s", value);
        } else if ((traits & TPV_TAKES_SINCE) && (value = take(argv, &i, "--since"))) {
            call->since = value;
        } else if ((traits & TPV_GIVES_REPORT) && (value = take(argv, &i, "--report"))) {
            call->report = value;
        } else if (!call->operand && argv[i][0] != '-') {
            call->operand = argv[i];
        } else if (traits & TPV_TAKES_OPTIONS) {
            tpv_strings_add(options, "%s", argv[i]);
            tpv_strings_add(&call->options, "%s", argv[i]);
        } else {
            return false;
        }
    }
    return call->operand ? !(traits & TPV_JUDGES_CONFIG) : !(traits & TPV_NEEDS_OPERAND);
}

static int run(const struct tpv_subcommand *command, tpv_config *config, const char *const argv[])
{
    struct tpv_call call = { config };
    struct tpv_strings options = { 0 };
    const bool understood = read_words(argv, command->traits, &call, &options);
    int status;

    const bool refused = understood && tpv_config_parse(config, options.count, options.list) < 0;
    call.json = strcmp(tpv_config_get(config, "format"), "json") == 0;
    if (refused && !(command->traits & TPV_JUDGES_CONFIG))
        status = tpv_refuse_call("%s", tpv_config_error(config));
    else if (!understood || (!(command->traits & TPV_GIVES_REPORT) &&
                             !tpv_text_lists("text,json", tpv_config_get(config, "format"))))
        status = tpv_refuse_call("usage: tp-validate %s%s%s [--format=json] [--config=FILE]",
                                 command->name, *command->usage ? " " : "", command->usage);
    else
        status = command->run(&call);
    tpv_strings_clear(&options);
    tpv_strings_clear(&call.options);
    return status;
}

int tpv_subcommand_run(tpv_config *config, int argc, const char *const argv[])
{
    const struct tpv_subcommand *command = argc > 0 ? tpv_subcommand_find(argv[0]) : NULL;

    return command ? run(command, config, argv + 1) : -1;
}
