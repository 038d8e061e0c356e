#include "cmd/doctor/doctor.h"

#include "common/base/command.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/slurmctl/slurm.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define PLUGIN "spank_tp_validate.so"
#define MOST_FILES 256
#define SRUN_SECONDS 20.0

struct setting {
    char text[PATH_MAX];
};

static struct setting setting_of(const char *config, const char *key)
{
    struct setting value;

    tpv_slurm_setting(config, key, value.text, sizeof value.text);
    if (strcmp(value.text, "(null)") == 0)
        value.text[0] = '\0';
    return value;
}

/* Slurm looks for a name without a folder beside the file that gives it. */
static void add_files(struct tpv_strings *files, const char *beside, const char *pattern)
{
    struct setting folder;
    glob_t found;

    tpv_text_copy(folder.text, sizeof folder.text, beside);
    tpv_text_copy(folder.text, sizeof folder.text,
                  *pattern == '/' ? "" : strdupa(dirname(folder.text)));
    tpv_text_append(folder.text, sizeof folder.text, *pattern == '/' ? "" : "/");
    tpv_file_list(&found, folder.text, pattern);
    for (size_t i = 0; i < found.gl_pathc && files->count < MOST_FILES; i++)
        tpv_strings_add(files, "%s", found.gl_pathv[i]);
    globfree(&found);
}

static void judge_line(struct tpv_doctor *doctor, const char *file, int number, char **words,
                       int count)
{
    struct stat state;

    if (doctor->has_plugin) {
        tpv_doctor_note(doctor, TPV_ILL, "plugin",
                        "%s:%d lists the plugin a second time. Remove that line.", file, number);
        return;
    }
    doctor->has_plugin = true;
    doctor->site = tpv_site_read(count - 2, words + 2);
    if (strcmp(words[0], "required") == 0)
        tpv_doctor_note(doctor, TPV_WELL, "plugin", "%s:%d lists it.", file, number);
    else
        tpv_doctor_note(doctor, TPV_NOTABLE, "plugin",
                        "%s:%d lists it as optional, so a node where it does not load tests "
                        "nothing. Make it required.",
                        file, number);
    if (doctor->site.mistake)
        tpv_doctor_note(doctor, TPV_ILL, "plugin", TPV_SITE_MISTAKE ".", doctor->site.mistake);
    if (words[1][0] == '/')
        tpv_doctor_file(doctor, "plugin", words[1]);
    tpv_doctor_file(doctor, "command", doctor->site.command);
    if (stat(doctor->site.state, &state) == 0 && !tpv_is_roots_alone(&state))
        tpv_doctor_note(doctor, TPV_ILL, "state",
                        "Others than root can write to %s. Give it to root alone.",
                        doctor->site.state);
}

static void read_stack(struct tpv_doctor *doctor, struct tpv_strings *files, const char *path)
{
    FILE *file = fopen(path, "re");
    char line[4096], *words[64], *rest;

    for (int number = 1; file && fgets(line, sizeof line, file); number++) {
        int count = 0;

        line[strcspn(line, "#")] = '\0';
        while (count < (int)TPV_COUNT(words) &&
               (words[count] = strtok_r(count ? NULL : line, " \t\r\n", &rest)))
            count++;
        if (count >= 2 && strcmp(words[0], "include") == 0)
            add_files(files, path, words[1]);
        else if (count >= 2 && strstr(words[1], PLUGIN))
            judge_line(doctor, path, number, words, count);
    }
    if (file)
        fclose(file);
}

/* What it says on both its outputs, which the caller frees. */
static char *ask_srun(const struct tpv_slurm *slurm, const char *option)
{
    char path[PATH_MAX + 8], *said = NULL;

    snprintf(path, sizeof path, "%s/srun", slurm->bin);
    tpv_child_run(&(struct tpv_command){ TPV_WORDS(path, option) }, SRUN_SECONDS, &said);
    return said ? said : strdup("");
}

static void judge_srun(struct tpv_doctor *doctor, const struct tpv_slurm *slurm,
                       const char *release)
{
    char *help = ask_srun(slurm, "--help"), *kinds = ask_srun(slurm, "--mpi=list");

    if (help && strstr(help, "--tp-validate"))
        tpv_doctor_note(doctor, TPV_WELL, "plugin", "It loads in Slurm %s.", release);
    else if (help && doctor->has_plugin)
        tpv_doctor_note(doctor, TPV_ILL, "plugin",
                        "It does not load in Slurm %s: %.*s. Build it against that release.",
                        release, (int)strcspn(help, "\n"),
                        strstr(help, "error") ? help : "srun lacks its options");
    if (kinds && strstr(kinds, "pmix"))
        tpv_doctor_note(doctor, TPV_WELL, "pmix", "Slurm offers it.");
    else
        tpv_doctor_note(
            doctor, TPV_NOTABLE, "pmix",
            "Slurm lacks it. The plugin does without, but srun --mpi=pmix tp-validate cannot run.");
    free(help);
    free(kinds);
}

static void judge_prolog(struct tpv_doctor *doctor, const char *config)
{
    const struct setting flags = setting_of(config, "PrologFlags"),
                         own = setting_of(config, "PrologTimeout");
    const bool scripted = strstr(config, "tp-validate/slurm/prolog.sh");
    const long limit =
        strtol(*own.text ? own.text : setting_of(config, "PrologEpilogTimeout").text, NULL, 10);

    if (!doctor->site.prolog && !scripted) {
        tpv_doctor_note(
            doctor, TPV_NOTABLE, "prolog",
            "It is off, so no node is drained before a job. Add prolog=on to the plugin's line.");
        return;
    }
    doctor->prolog_limit = limit < 65534 ? (double)limit : 0;
    if (tpv_text_lists(flags.text, "RunInJob") && !scripted)
        tpv_doctor_note(doctor, TPV_ILL, "prolog",
                        "Under PrologFlags=RunInJob, prolog=on has no effect. Have Prolog= and "
                        "Epilog= run prolog.sh and epilog.sh of " TPV_SCRIPT_DIR ".");
    else if (!tpv_text_lists(flags.text, "Alloc") || !tpv_text_lists(flags.text, "DeferBatch"))
        tpv_doctor_note(doctor, TPV_NOTABLE, "prolog",
                        "A job can start before all its nodes have been tested. Set "
                        "PrologFlags=Alloc,DeferBatch.");
    else
        tpv_doctor_note(doctor, TPV_WELL, "prolog", "It is on, with PrologFlags=%s.", flags.text);
}

void tpv_doctor_slurm(struct tpv_doctor *doctor)
{
    struct tpv_strings files = { 0 };
    struct tpv_slurm slurm = { 0 };
    struct tpv_error err;
    char *config;

    if (tpv_slurm_find(&slurm, &err) < 0 ||
        tpv_slurm_call(&slurm, TPV_WORDS("scontrol", "show", "config"), &config, &err) < 0) {
        tpv_doctor_note(doctor, TPV_ILL, "slurm", "%s. %s", err.message, err.remedy);
        return;
    }

    /* A host without slurm.conf has its copies in a cache. */
    const struct setting stack = setting_of(config, "PlugStackConfig"),
                         conf = setting_of(config, "SLURM_CONF");
    add_files(&files, getenv("SLURM_CONF") ? getenv("SLURM_CONF") : conf.text,
              *stack.text ? stack.text : "plugstack.conf");
    if (!files.count)
        add_files(&files, "", "/run/slurm/conf/plugstack.conf");
    for (int i = 0; i < files.count; i++)
        read_stack(doctor, &files, files.list[i]);
    if (!doctor->has_plugin)
        tpv_doctor_note(doctor, TPV_ILL, "plugin",
                        "No plugstack.conf lists it. Add the line in " TPV_SCRIPT_DIR
                        "/plugstack.conf.");
    judge_srun(doctor, &slurm, setting_of(config, "SLURM_VERSION").text);
    judge_prolog(doctor, config);
    tpv_strings_clear(&files);
    free(config);
}
