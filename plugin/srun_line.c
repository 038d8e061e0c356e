#include "plugin/srun_line.h"

#include "common/handoff/site.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PYXIS_OPTION "_SLURM_SPANK_OPTION_pyxis_container_"
#define FLAGS "EHlOQsuvXZ" /* the letters of options without a value */

struct option_name {
    const char *name;
    size_t shortest; /* abbreviation that getopt accepts */
    bool optional;   /* its value must follow "=" */
};

/* Whether the next word is this option's value, of those options that take any text. Such a value
 * must not be read as an option, whatever it looks like. */
static bool takes_text(const char *word)
{
    static const char *const names[] = {
        "--account",          "--chdir",    "--comment",     "--constraint",  "--container",
        "--epilog",           "--error",    "--export",      "--extra",       "--input",
        "--job-name",         "--licenses", "--mail-user",   "--mcs-label",   "--network",
        "--output",           "--prolog",   "--task-epilog", "--task-prolog", "--wckey",
        "--tp-validate-args",
    };

    if (word[0] == '-' && word[1] != '-') {
        const char *letter = word + 1 + strspn(word + 1, FLAGS);

        return *letter && !letter[1] && strchr("ACDJLeio", *letter);
    }
    for (size_t i = 0; i < TPV_COUNT(names); i++)
        if (strlen(word) > 3 && strcmp(word, "--tp-validate") != 0 &&
            strncmp(word, names[i], strlen(word)) == 0)
            return true;
    return false;
}

static int after(const struct tpv_strings *line, int i)
{
    return i + 1 + takes_text(line->list[i]);
}

static const char *value_at(const struct tpv_strings *line, int i, struct option_name option)
{
    const char *word = line->list[i];
    const size_t length = strcspn(word, "=");

    if (length < option.shortest || strncmp(word, option.name, length) != 0)
        return NULL;
    if (word[length])
        return word + length + 1;
    return option.optional ? "" : line->list[i + 1];
}

/* The last value given, or the one passed in. */
static const char *value_of(const struct tpv_strings *line, int end, struct option_name option,
                            const char *value)
{
    for (int i = 1; i < end; i = after(line, i))
        if (value_at(line, i, option))
            value = value_at(line, i, option);
    return value;
}

static const char *either_variable(const char *first, const char *second)
{
    return getenv(first) ? getenv(first) : getenv(second);
}

static const char *letter_at(const struct tpv_strings *line, int i, char wanted)
{
    const char *word = line->list[i],
               *letter = *word == '-' ? word + 1 + strspn(word + 1, FLAGS) : "";

    if (*letter != wanted)
        return NULL;
    return letter[1] ? letter + 1 : line->list[i + 1];
}

const char *tpv_line_value(const struct tpv_strings *line, int end, const char *name,
                           size_t shortest, char letter)
{
    const struct option_name option = { name, shortest, false };
    const char *value = NULL;

    for (int i = 1; i < end; i = after(line, i)) {
        const char *here = letter_at(line, i, letter);

        if (here || (here = value_at(line, i, option)))
            value = here;
    }
    return value;
}

const char *tpv_line_stray_level(const struct tpv_strings *line, int program)
{
    const char *word = program > 0 && program < line->count ? line->list[program] : "";

    return (tpv_is_level(word) || strcmp(word, "off") == 0) &&
                   strcmp(line->list[program - 1], "--tp-validate") == 0
               ? word
               : NULL;
}

static const char *folder_of(const struct tpv_strings *line, int end)
{
    const char *folder = tpv_line_value(line, end, "--chdir", 4, 'D');

    return folder ? folder : either_variable("SLURM_WORKING_DIR", "SLURM_REMOTE_CWD");
}

/* Slurm has put each option of a plugin's into a variable by now, whatever its spelling. */
static bool asks_pyxis(void)
{
    return either_variable("PYXIS_CONTAINER_IMAGE", "PYXIS_CONTAINER_NAME") ||
           either_variable(PYXIS_OPTION "image", PYXIS_OPTION "name") ||
           either_variable("SLURM_SPANK_" PYXIS_OPTION "image", "SLURM_SPANK_" PYXIS_OPTION "name");
}

bool tpv_container_in_environment(void)
{
    return getenv("SRUN_CONTAINER") || asks_pyxis();
}

void tpv_srun_line_read(const struct tpv_strings *line, int program_words,
                        struct tpv_subject *subject)
{
    const int end = line->count - program_words;

    subject->export = value_of(line, end, (struct option_name){ "--export", 5, false },
                               either_variable("SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"));
    subject->propagate = value_of(line, end, (struct option_name){ "--propagate", 6, true }, NULL);
    subject->chdir = folder_of(line, end);
    subject->task_prolog = value_of(line, end, (struct option_name){ "--task-prolog", 8, false },
                                    getenv("SLURM_TASK_PROLOG"));
    subject->network = value_of(line, end, (struct option_name){ "--network", 4, false }, NULL);
    subject->kills_on_bad_exit =
        getenv("SLURM_KILL_BAD_EXIT") || tpv_line_value(line, end, "--kill-on-bad-exit", 3, 'K');
    subject->without_gres =
        strcasecmp(value_of(line, end, (struct option_name){ "--gres", 6, false }, ""), "none") ==
        0;
    subject->container =
        tpv_container_in_environment() ||
        value_of(line, end, (struct option_name){ "--container", 11, false }, NULL);

    /* With that option the words name a file of programs. */
    if (end > 0 && !value_of(line, end, (struct option_name){ "--multi-prog", 4, true }, NULL)) {
        subject->program = line->list + end;
        subject->pyxis = asks_pyxis();
    }
}

bool tpv_srun_line_is_heterogeneous(const struct tpv_strings *line)
{
    const struct option_name group = { "--het-group", 5, false };

    /* Even among the program's words, srun takes a colon for the start of a component. */
    for (int i = 1; i < line->count; i = after(line, i))
        if (strcmp(line->list[i], ":") == 0)
            return true;
    return getenv("SLURM_HET_SIZE") && value_of(line, line->count, group, NULL);
}

bool tpv_srun_line_joins(const struct tpv_strings *line, int program_words)
{
    const struct option_name jobid = { "--jobid", 6, false };

    return value_of(line, line->count - program_words, jobid, NULL);
}
