#include "cmd/about.h"

#include "cmd/subcommand.h"
#include "common/config/options.h"
#include "tpvalidate.h"

#include <stdio.h>
#include <string.h>

#define CHOICES "--choices"

static void help_line(FILE *out, const char *name, const char *placeholder, const char *help)
{
    char usage[48];

    snprintf(usage, sizeof usage, "--%s%s%s", name, placeholder ? "=" : "",
             placeholder ? placeholder : "");
    fprintf(out, "  %-25s%s\n", usage, help);
}

static void help(FILE *out)
{
    fputs("Usage: tp-validate [OPTION]...\n", out);
    for (size_t i = 0; tpv_subcommand(i); i++)
        fprintf(out, "       tp-validate %s%s%s\n", tpv_subcommand(i)->name,
                *tpv_subcommand(i)->usage ? " " : "", tpv_subcommand(i)->usage);
    fputs("Prove that a job's GPUs and collectives work, or name the culprit.\n\n", out);
    for (size_t i = 0; tpv_option(i); i++)
        help_line(out, tpv_option(i)->name, tpv_option(i)->placeholder, tpv_option(i)->help);
    help_line(out, "list", NULL, "list the checks");
    help_line(out, "help", NULL, "show this text");
    help_line(out, "version", NULL, "show the release");
    fputs("\nAn option is also a variable (TP_VALIDATE_LEVEL=quick) and a key (level = quick)\n"
          "in " TPV_SYSCONFDIR "/tp-validate.conf. See tp-validate(1).\n\n"
          "Exit status: 0 pass or warn, 1 fail, 2 bad option, 3 hardware, 4 setup,\n5 untested.\n",
          out);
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

/* For the shell's completion: the words of an option's value, or else the options. */
static void list_choices(const char *name)
{
    const int index = tpv_word_find(tpv_option_name, name);
    tpv_vocabulary *words = index < 0 ? NULL : tpv_option((size_t)index)->words;

    for (size_t i = 0; words && words(i); i++)
        puts(words(i));
    if (*name)
        return;
    for (size_t i = 0; tpv_option(i); i++)
        printf("--%s%s\n", tpv_option(i)->name, tpv_option(i)->placeholder ? "=" : "");
    puts("--list\n--help\n--version");
    for (size_t i = 0; tpv_subcommand(i); i++)
        puts(tpv_subcommand(i)->name);
}

static bool has_flag(const char *const argv[], const char *flag)
{
    while (*argv && strcmp(*argv, flag) != 0)
        argv++;
    return *argv != NULL;
}

bool tpv_about(const char *const argv[])
{
    if (has_flag(argv, "--help") || has_flag(argv, "-h"))
        help(stdout);
    else if (has_flag(argv, "--version"))
        printf("tp-validate %s\n", tpv_version());
    else if (has_flag(argv, "--list"))
        list_checks();
    else if (*argv && strncmp(*argv, CHOICES "=", strlen(CHOICES "=")) == 0)
        list_choices(*argv + strlen(CHOICES "="));
    else
        return false;
    return true;
}
