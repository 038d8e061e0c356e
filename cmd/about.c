#include "cmd/about.h"

#include "cmd/subcommand.h"
#include "common/config/options.h"
#include "tpvalidate.h"

#include <stdio.h>
#include <string.h>

#define CHOICES "--choices="

/* The options of commands that start no test, or that mean something else there. */
static const struct tpv_option since = { "since", "TIME",
                                         "a date such as 2026-03-01, or a span such as 7d" };
static const struct tpv_option plain_format = { "format", "FORMAT", "text (the default) or json" };

static const struct tpv_option *option_named(const char *name)
{
    const int index = tpv_word_find(tpv_option_name, name);

    return index < 0 ? NULL : tpv_option((size_t)index);
}

static bool prints_report(const struct tpv_subcommand *command)
{
    return !command || (command->traits & TPV_GIVES_REPORT);
}

/* command is NULL for a validation. */
static void visit_options(const struct tpv_subcommand *command,
                          void (*visit)(const struct tpv_option *))
{
    const bool tests = !command || (command->traits & TPV_TAKES_OPTIONS);
    const struct tpv_option *option;

    if (command && (command->traits & TPV_TAKES_SINCE))
        visit(&since);
    for (size_t i = 0; (option = tpv_option(i)); i++)
        if (option == option_named("format") && !prints_report(command))
            visit(&plain_format);
        else if (tests || option == option_named("config"))
            visit(option);
    if (!command) {
        visit(&(struct tpv_option){ "list", NULL, "list the checks" });
        visit(&(struct tpv_option){ "version", NULL, "show the release" });
    }
    visit(&(struct tpv_option){ "help", NULL, "show this text" });
}

static void describe_option(const struct tpv_option *option)
{
    char usage[48];

    snprintf(usage, sizeof usage, "--%s%s%s", option->name, option->placeholder ? "=" : "",
             option->placeholder ? option->placeholder : "");
    printf("  %-25s%s\n", usage, option->help);
}

static void help_with(const struct tpv_subcommand *command)
{
    printf("Usage: tp-validate %s%s%s\n%s\n\n", command->name, *command->usage ? " " : "",
           command->usage, command->summary);
    if (command->traits & TPV_TAKES_OPTIONS)
        puts("The options go to the test, whose level is deep unless you give another.\n");
    visit_options(command, describe_option);
    puts("\nSee tp-validate(1).");
}

static void help(void)
{
    puts("Usage: tp-validate [OPTION]...\n"
         "       tp-validate COMMAND [--help]\n"
         "Prove that a job's GPUs and collectives work, or name the culprit.\n");
    for (size_t i = 0; tpv_subcommand(i); i++)
        printf("  %-10s%s\n", tpv_subcommand(i)->name, tpv_subcommand(i)->summary);
    putchar('\n');
    visit_options(NULL, describe_option);
    puts("\nAn option is also a variable (TP_VALIDATE_LEVEL=quick) and a key (level = quick)\n"
         "in " TPV_SYSCONFDIR "/tp-validate.conf. See tp-validate(1).\n\n"
         "Exit status: 0 pass or warn, 1 fail, 2 bad option, 3 hardware, 4 setup,\n5 untested.");
}

static void list_checks(void)
{
    static const char *const kinds[] = { [TPV_PASSIVE] = "passive",
                                         [TPV_DEVICE] = "device",
                                         [TPV_PEER] = "peer",
                                         [TPV_COLLECTIVE] = "collective" };

    for (const struct tpv_catalog_entry *check = tpv_catalog; check < tpv_catalog + TPV_CHECK_COUNT;
         check++)
        printf("%-20s %-8s %-10s %s\n", check->name, tpv_level_name(check->level),
               kinds[check->kind], check->summary);
}

static void offer_option(const struct tpv_option *option)
{
    printf("--%s%s\n", option->name, option->placeholder ? "=" : "");
}

/* For the shell's completion: the words of an option's value, or else the options and commands. */
static void list_choices(const struct tpv_subcommand *command, const char *name)
{
    const struct tpv_option *option = option_named(name);

    if (!*name) {
        visit_options(command, offer_option);
        for (size_t i = 0; !command && tpv_subcommand(i); i++)
            puts(tpv_subcommand(i)->name);
    } else if (option == option_named("format") && !prints_report(command)) {
        puts("text\njson");
    } else {
        for (size_t i = 0; option && option->words && option->words(i); i++)
            puts(option->words(i));
    }
}

static bool has_flag(const char *const argv[], const char *flag)
{
    while (*argv && strcmp(*argv, flag) != 0)
        argv++;
    return *argv != NULL;
}

bool tpv_about(const char *const argv[])
{
    const struct tpv_subcommand *command = tpv_subcommand_find(*argv);
    const char *first = argv[command != NULL];
    const bool wants_help = has_flag(argv, "--help") || has_flag(argv, "-h");

    if (wants_help && command)
        help_with(command);
    else if (wants_help)
        help();
    else if (has_flag(argv, "--version"))
        printf("tp-validate %s\n", tpv_version());
    else if (has_flag(argv, "--list"))
        list_checks();
    else if (first && strncmp(first, CHOICES, strlen(CHOICES)) == 0)
        list_choices(command, first + strlen(CHOICES));
    else
        return false;
    return true;
}
