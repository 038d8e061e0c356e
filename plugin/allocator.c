/* The plugin in sbatch and salloc. */
#include "plugin/hooks.h"

#include "plugin/once.h"
#include "plugin/restart.h"
#include "plugin/spares.h"
#include "plugin/srun_line.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* sbatch comes here for each component of a heterogeneous job. The script gets only the first one's
 * options, and would start as if it had passed. */
static void refuse_if_too_late(const struct tpv_user_options *user)
{
    static int components;
    static bool first_asked;
    const bool asks = user->level && !tpv_user_turned_off(user);

    if (components++ == 0)
        first_asked = asks;
    if (!asks || first_asked)
        return;
    fputs(TPV_LOG_PREFIX "--tp-validate is for the whole job. Give it with the first component.\n",
          stderr);
    exit(TPV_EXIT_USAGE);
}

/* As sbatch does, it reads up to the first command. A pipe can be read only once. */
static void add_directives(struct tpv_strings *words, const char *script)
{
    struct stat about;
    FILE *file = stat(script, &about) == 0 && S_ISREG(about.st_mode) ? fopen(script, "re") : NULL;
    struct tpv_error ignored;
    char line[4096];

    while (file && fgets(line, sizeof line, file) && strchr("#\n", line[strspn(line, " \t")])) {
        line[1 + strcspn(line + 1, "#")] = '\0';
        if (strncmp(line, "#SBATCH", strlen("#SBATCH")) == 0)
            tpv_strings_split(words, line + strlen("#SBATCH"), "", &ignored);
    }
    if (file)
        fclose(file);
}

/* The least that the job may get, or 0 where only the gate will know. */
static long nodes_asked(const struct tpv_strings *line, int program, bool batch)
{
    const char *value = tpv_line_value(line, program, "--nodes", 7, 'N');
    struct tpv_strings words = { 0 };
    char *end = "";

    tpv_strings_add(&words, "sbatch");
    if (!value && batch && program < line->count) {
        add_directives(&words, line->list[program]);
        value = tpv_line_value(&words, words.count, "--nodes", 7, 'N');
    }

    const long nodes = value ? strtol(value, &end, 10) : 0;
    const bool plain = !*end || *end == '-';
    tpv_strings_clear(&words);
    return plain ? nodes : 0;
}

/* salloc has no hook after the grant, so the gate becomes its command, and then starts the user's.
 */
static void put_gate_first(const struct tpv_strings *line, int program)
{
    struct tpv_strings own = { 0 }, command = { 0 }, errand = { 0 };
    struct tpv_slurm slurm;
    struct tpv_error err = { .message = "salloc cannot be started again" };

    for (int i = 0; i < line->count; i++) {
        if (i < program && strcmp(line->list[i], "--no-shell") == 0) {
            fputs(
                TPV_LOG_PREFIX
                "--spares needs a command or a shell to give its nodes to. Leave --no-shell out.\n",
                stderr);
            exit(TPV_EXIT_USAGE);
        }
        tpv_strings_add(i < program ? &own : &command, "%s", line->list[i]);
    }
    if (!command.count)
        tpv_strings_add(&command, "%s", getenv("SHELL") ? getenv("SHELL") : "/bin/sh");
    tpv_strings_add_quoted(&errand, TPV_ENV_ERRAND "=" TPV_ERRAND_SPARES, &command);
    if (tpv_slurm_find_own(&slurm, &err) == 0 && errand.count) {
        tpv_strings_add(&own, "%s/srun", slurm.bin);
        tpv_strings_add(&own, "/bin/true");
        tpv_restart(&own, errand.list[0]);
    }
    fprintf(stderr, TPV_LOG_PREFIX "--spares cannot be honoured: %s\n", err.message);
    exit(tpv_verdict_status(TPV_UNTESTED));
}

static void arrange_spares(int spares, const struct tpv_strings *line, bool batch)
{
    const int program = TPV_MIN(optind, line->count);
    const long nodes = nodes_asked(line, program, batch);

    if (nodes > 0 && spares >= nodes) {
        fprintf(stderr, TPV_TOO_MANY_SPARES, spares, nodes);
        exit(TPV_EXIT_USAGE);
    }
    if (!batch && !getenv(TPV_ENV_ERRAND) && !tpv_srun_line_is_heterogeneous(line))
        put_gate_first(line, program);
}

void tpv_allocator_options_read(const struct tpv_site *site, const struct tpv_user_options *user)
{
    const bool live = tpv_request_is_live(site, user);
    const bool batch = strcmp(program_invocation_short_name, "sbatch") == 0;
    struct tpv_strings line = { 0 };

    if (batch)
        refuse_if_too_late(user);
    tpv_once_forget();
    if (!live)
        return;
    tpv_strings_of_process(&line);

    const int spares = tpv_request_check(site, user, &line).spares;
    if (spares)
        arrange_spares(spares, &line, batch);
    if (!batch)
        tpv_once_offer();
    tpv_strings_clear(&line);
}
