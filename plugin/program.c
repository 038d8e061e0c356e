#include "plugin/program.h"

#include "common/base/text.h"

#include <string.h>

/* Enough to get past a wrapper's options. A longer word is no program's name. */
#define MOST_WORDS 24
#define LONGEST_WORD 512

#define RUNTIMES "apptainer,singularity,enroot,podman,podman-hpc,docker,shifter,sarus,ch-run"

/* Of Apptainer 1.4, and what SingularityCE adds. Only these tell where the image's name stands. */
#define APPTAINER_FLAGS                                                                            \
    "allow-setuid,cleanenv,compat,contain,containall,debug,disable-cache,fakeroot,ipc,keep-privs," \
    "net,no-compat,no-eval,no-home,no-https,no-init,no-oci,no-pid,no-privs,no-setgroups,no-umask," \
    "nocolor,nv,nvccli,oom-kill-disable,pid,quiet,rocm,sharens,silent,unsquash,userns,uts,"        \
    "verbose,writable,writable-tmpfs"
#define APPTAINER_VALUES                                                                           \
    "add-caps,app,apply-cgroups,authfile,bind,blkio-weight,blkio-weight-device,cdi-dirs,config,"   \
    "cpu-shares,cpus,cpuset-cpus,cpuset-mems,cwd,device,dns,docker-host,drop-caps,env,env-file,"   \
    "fusemount,home,hostname,memory,memory-reservation,memory-swap,mount,netns-path,network,"      \
    "network-args,no-mount,overlay,pem-path,pids-limit,pwd,scratch,security,workdir"

static bool is_named(const char *word, const char *names)
{
    return word && tpv_text_lists(names, basename(word));
}

/* Returns the command that env runs, or NULL where an option of env's leaves that in doubt. */
static const char *const *read_env(const char *const *words, struct tpv_strings *changes)
{
    for (; is_named(*words, "env");) {
        for (words++; *words && (**words == '-' || strchr(*words, '=')); words++) {
            const bool unsets = strcmp(*words, "-u") == 0 || strcmp(*words, "--unset") == 0;
            const char *change = unsets ? *++words : *words;

            if (change && strncmp(change, "--unset=", strlen("--unset=")) == 0)
                change += strlen("--unset=");
            if (change && strcmp(change, "--") == 0)
                continue;
            if (!change || *change == '-')
                return NULL;

            /* All of the job's GPUs are tested, whichever the program chooses among them. */
            if (strncmp(change, "CUDA_VISIBLE_DEVICES", strlen("CUDA_VISIBLE_DEVICES")) != 0)
                tpv_strings_add(changes, "%s", change);
        }
    }
    return words;
}

/* How many words an option takes, or 0 if it is not known. Before the subcommand, -c has a value.
 */
static int option_length(const char *word, bool global)
{
    if (word[1] == '-')
        return strchr(word, '=') || tpv_text_lists(APPTAINER_FLAGS, word + 2) ? 1
               : tpv_text_lists(APPTAINER_VALUES, word + 2)                   ? 2
                                                                              : 0;

    const char *letter = word + 1 + strspn(word + 1, global ? "dqsv" : "cCdefinpqsuvw");
    if (*letter && !strchr(global ? "c" : "BHoSW", *letter))
        return 0;
    return *letter && !letter[1] ? 2 : 1;
}

/* --sharens would have one instance serve the tasks of a parent process, which is not ours. */
static const char *const *copy_options(const char *const *words, bool global,
                                       struct tpv_strings *to)
{
    while (*words && **words == '-') {
        const int length = option_length(*words, global);

        if (length == 0 || !words[length - 1])
            return NULL;
        for (int i = 0; i < length && strcmp(*words, "--sharens") != 0; i++)
            tpv_strings_add(to, "%s", words[i]);
        words += length;
    }
    return *words ? words : NULL;
}

/* Returns what follows the image, or NULL. What "run" starts is the image's own secret. */
static const char *const *read_apptainer(const char *const *words, struct tpv_strings *launcher)
{
    static const char *const unknown[] = { NULL };

    tpv_strings_add(launcher, "%s", *words);
    words = copy_options(words + 1, true, launcher);
    if (!words || !tpv_text_lists("exec,run", *words))
        return NULL;

    const bool runs = strcmp(*words, "run") == 0;
    tpv_strings_add(launcher, "exec");
    words = copy_options(words + 1, false, launcher);
    if (!words)
        return NULL;
    tpv_strings_add(launcher, "%s", *words);
    return runs ? unknown : words + 1;
}

void tpv_user_program_read(struct tpv_user_program *out, const char *const *words)
{
    const char *const *const first = words;

    *out = (struct tpv_user_program){ 0 };
    words = words ? read_env(words, &out->changes) : NULL;
    out->container = words && is_named(*words, RUNTIMES);
    if (out->container && is_named(*words, "apptainer,singularity")) {
        for (const char *const *word = first; word < words; word++)
            if (strncmp(*word, "CUDA_VISIBLE_DEVICES=", strlen("CUDA_VISIBLE_DEVICES=")) != 0)
                tpv_strings_add(&out->launcher, "%s", *word);
        tpv_strings_clear(&out->changes);
        words = read_apptainer(words, &out->launcher);
        if (words)
            words = read_env(words, &out->changes);
        else
            tpv_strings_clear(&out->launcher);
    } else if (out->container) {
        words = NULL;
    }
    for (; words && *words && out->words.count < MOST_WORDS && strlen(*words) < LONGEST_WORD;
         words++)
        tpv_strings_add(&out->words, "%s", *words);
}

void tpv_user_program_clear(struct tpv_user_program *program)
{
    tpv_strings_clear(&program->launcher);
    tpv_strings_clear(&program->changes);
    tpv_strings_clear(&program->words);
}
