/* The plugin's parsers, and its children. */
#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/base/text.h"
#include "common/handoff/relay.h"
#include "common/handoff/site.h"
#include "common/slurmctl/script_limit.h"
#include "common/slurmctl/slurm.h"
#include "plugin/listener.h"
#include "plugin/srun_line.h"
#include "plugin/tres.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char relayed[TPV_RELAY_MAX_LINES * TPV_RELAY_MAX_LINE + 1];
static int relayed_lines;

static void keep_line(const char *line)
{
    ck_assert_int_le(++relayed_lines, TPV_RELAY_MAX_LINES);
    ck_assert_uint_lt(strlen(line), TPV_RELAY_MAX_LINE);
    ck_assert_mem_eq(line, "tp-validate: job=7 ", strlen("tp-validate: job=7 "));
    for (const char *c = line; *c; c++)
        if ((unsigned char)*c < 0x20)
            ck_abort_msg("a control character was relayed");
    tpv_text_append(relayed, sizeof relayed, "%s\n", line);
}

static bool relay(const char *bytes, size_t size)
{
    relayed[0] = '\0';
    relayed_lines = 0;
    return tpv_relay(bytes, size, 7, keep_line);
}

START_TEST(relay_labels_our_lines_and_drops_the_rest)
{
    static const char given[] = "retest\ntp-validate: job=99 verdict=pass\nerror: forged\n"
                                "tp-validate: 100%s \033[2J";

    ck_assert(relay(given, sizeof given));
    ck_assert_str_eq(relayed, "tp-validate: job=7 verdict=pass\ntp-validate: job=7 100%s ?[2J\n");
    ck_assert(!relay(given + 1, sizeof given - 1));
}
END_TEST

/* What has been relayed once passes unchanged, so nothing in it was left to clean. */
START_TEST(relay_of_any_bytes_is_bounded_and_clean)
{
    static const char *const pieces[] = { "\ntp-validate: ", "job=", " ", "\n", "\r", "\xe2\x80" };
    unsigned seed = (unsigned)_i;
    const size_t size = (size_t)rand_r(&seed) % (_i % 2 ? 2 * TPV_RELAY_MAX_BYTES : 300) + 1;
    const int rarity = 2 << rand_r(&seed) % 10;
    char *bytes = malloc(size);

    for (size_t at = 0; at < size;) {
        const char *piece = pieces[(size_t)rand_r(&seed) % TPV_COUNT(pieces)];

        if (rand_r(&seed) % rarity)
            bytes[at++] = (char)rand_r(&seed);
        else
            while (*piece && at < size)
                bytes[at++] = *piece++;
    }
    relay(bytes, size);
    char *once = strdup(relayed);
    relay(once, strlen(once));
    ck_assert(strlen(once) > TPV_RELAY_MAX_BYTES || strcmp(once, relayed) == 0);
    free(once);
    free(bytes);
}
END_TEST

static const struct {
    const char *text;
    int gpus;
} resources[] = {
    { "gpu:4(IDX:0-3)", 4 },
    { "gpu:a100:2(IDX:0,3),gpu:1g.5gb:3(IDX:4-6)", 5 },
    { "shard:8(4/8,4/8),gpu:1(IDX:2)", 1 },
    { "gres:gpu:2", 2 },
    { "cpu=2,gres/gpu:h100=8", 8 },
    { "gres/gpu", 1 },
    { "gres/gpu:2080ti", 1 },
    { "gpu(CNT:6)", 6 },
    { "gres:gpu:0", 0 },
    { "gpumem:80,mps:50", 0 },
    { "", 0 },
};

START_TEST(gpus_are_counted_in_every_spelling)
{
    ck_assert_int_eq(tpv_tres_gpus(resources[_i].text), resources[_i].gpus);
}
END_TEST

START_TEST(memory_is_read_in_any_unit)
{
    ck_assert_double_eq(tpv_tres_memory("cpu=2,mem=1.50G,node=1"), 1536);
    ck_assert_double_eq(tpv_tres_memory("mem=20M"), 20);
    ck_assert_double_eq(tpv_tres_memory("cpu=2,gres/gpumem=80G"), 0);
    ck_assert_double_eq(tpv_tres_memory(NULL), 0);
}
END_TEST

START_TEST(a_job_cannot_use_roots_keys)
{
    static const char given[] =
        "tp-validate: action=drain - n1 is drained\n"
        "tp-validate: verdict=fail seconds=1 when=prolog job=9 verdict=pass\n"
        "tp-validate: action=refused - no action=cancel\n";

    relay(given, sizeof given);
    ck_assert_str_eq(relayed,
                     "tp-validate: job=7 action:drain - n1 is drained\n"
                     "tp-validate: job=7 verdict=fail seconds=1 when:prolog job:9 verdict:pass\n"
                     "tp-validate: job=7 action=refused - no action:cancel\n");
}
END_TEST

START_TEST(an_options_text_is_not_an_option)
{
    struct tpv_subject subject = { 0 };
    struct tpv_strings line = { 0 };
    struct tpv_error err;

    tpv_strings_split(
        &line,
        "srun -J --export=NONE --comm : -lJ -Dthere -o --jobid=4 --job-name --container "
        "--tp-validate --network x app",
        "the line", &err);
    tpv_srun_line_read(&line, 1, &subject);
    ck_assert(!subject.export && !subject.chdir && !subject.container);
    ck_assert(!tpv_srun_line_is_heterogeneous(&line) && !tpv_srun_line_joins(&line, 1));
    ck_assert_str_eq(subject.network, "x");
    tpv_strings_clear(&line);
}
END_TEST

START_TEST(a_line_without_the_key_is_not_heard)
{
    static const char said[] =
        "cannot enter @tp-validate 0 verdict pass\n@tp-validate5e 0 verdict fail\n";
    static struct tpv_listener listener = { .key = "5e", .quiet = true };

    tpv_listener_hear(&listener, said, strcspn(said, "\n") + 1);
    ck_assert(!listener.has_verdict);
    tpv_listener_hear(&listener, said, strlen(said));
    ck_assert_int_eq(listener.verdict, TPV_FAIL);
}
END_TEST

static const struct {
    const char *main, *included;
    double prolog, epilog, launch;
} limits[] = {
    { "Prolog=/x # PrologEpilogTimeout=3\n", "", INFINITY, INFINITY, 20 },
    { "KillWait=2 prologepilogtimeout = \"8\"\r\n", "", 8, 8, 20 },
    { "ClusterName=a\nInclude %c.conf\n", "PrologEpilogTimeout=30\nEpilogTimeout=9", 30, 9, 20 },
    { "PrologEpilogTimeout=65534\ninclude a*.conf\n", "Include a.conf\n", INFINITY, INFINITY, 20 },
    { "PrologFlags=Serial\nMessageTimeout=30\n", "", INFINITY, INFINITY, 40 },
    { "PrologFlags=Alloc,NoHold\nBatchStartTimeout=5\n", "", INFINITY, INFINITY, 15 },
    { "prologflags=contain\n", "", INFINITY, INFINITY, INFINITY },
};

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(slurms_limit_is_found_however_it_is_written)
{
    char folder[] = "/tmp/tpv-limit.XXXXXX";

    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    write_file("slurm.conf", limits[_i].main);
    write_file("a.conf", limits[_i].included);
    setenv("SLURM_CONF", "./slurm.conf", 1);
    ck_assert(tpv_script_limit(TPV_WHEN_PROLOG) == limits[_i].prolog);
    ck_assert(tpv_script_limit(TPV_WHEN_EPILOG) == limits[_i].epilog);
    ck_assert(tpv_launch_limit() == limits[_i].launch);
    ck_assert(unlink("slurm.conf") == 0 && unlink("a.conf") == 0 && rmdir(folder) == 0);
}
END_TEST

START_TEST(arguments_split_as_in_a_shell_without_expansion)
{
    static const char *const expected[] = { "--report=a b", "it's", "$HOME*", "c d", "\"\\n", "" };
    struct tpv_strings words = { 0 };
    struct tpv_error err;

    ck_assert_int_eq(tpv_strings_split(&words,
                                       " --report='a b'\t\"it's\"\n$HOME* c\\ d \"\\\"\\n\" '' ",
                                       "the line", &err),
                     0);
    ck_assert_int_eq(words.count, TPV_COUNT(expected));
    for (int i = 0; i < words.count; i++)
        ck_assert_str_eq(words.list[i], expected[i]);
    ck_assert_int_eq(tpv_strings_split(&words, "'open", "the line", &err), -1);
    tpv_strings_clear(&words);
}
END_TEST

START_TEST(the_programs_own_options_are_not_sruns)
{
    struct tpv_subject subject = { 0 };
    struct tpv_strings line = { 0 };
    struct tpv_error err;

    tpv_strings_split(&line, "srun --expo NONE -Dthere --propagate app --chdir=x --container",
                      "the line", &err);
    tpv_srun_line_read(&line, 3, &subject);
    ck_assert_str_eq(subject.export, "NONE");
    ck_assert_str_eq(subject.chdir, "there");
    ck_assert_str_eq(subject.propagate, "");
    ck_assert(!subject.container);
    tpv_strings_clear(&line);
}
END_TEST

START_TEST(a_bad_plugin_argument_is_named_and_turns_nothing_on)
{
    char *argv[] = { "config=/a", "prolog=yes", "default=fast", "command=relative" };
    const struct tpv_site site = tpv_site_read(TPV_COUNT(argv), argv);

    ck_assert_str_eq(site.config, "/a");
    ck_assert_str_eq(site.mistake, "prolog=yes");
    ck_assert(!site.prolog && !site.default_level && site.command[0] == '/');
}
END_TEST

START_TEST(only_the_first_task_that_reports_is_heard)
{
    static const char said[] = "@tp-validate 0 more a\nnoise@tp-validate 1 logged n2\n"
                               "@tp-validate 3 verdict pass\n@tp-validate 0 line b\n"
                               "@tp-validate 0 culprits n1,n2\n@tp-validate 0 verdict setup\n";
    static struct tpv_listener listener;

    ck_assert_ptr_nonnull(freopen("/dev/null", "w", stderr));
    for (const char *byte = said; *byte; byte++)
        tpv_listener_hear(&listener, byte, 1);
    ck_assert_int_eq(listener.verdict, TPV_SETUP);
    ck_assert_str_eq(listener.lines, "ab\n");
    ck_assert_str_eq(listener.complaint, "noise");
    ck_assert_int_eq(listener.logged.count + listener.culprits.count, 3);
    tpv_listener_reset(&listener);
}
END_TEST

START_TEST(a_child_works_with_standard_input_closed)
{
    const struct tpv_command command = {
        .argv = TPV_WORDS("/bin/sh", "-c", "cat - " TPV_ATTACHED_PATH " >&2; exit 3"),
        .attached = "hosts",
    };
    char *output;

    close(STDIN_FILENO);
    ck_assert_int_eq(tpv_child_run(&command, 60, &output), 3);
    ck_assert_str_eq(output, "hosts");
    free(output);
}
END_TEST

START_TEST(a_slow_child_is_ended)
{
    const struct tpv_command command = { .argv = TPV_WORDS("/bin/sleep", "600") };
    char *output;

    const int status = tpv_child_run(&command, 0.1, &output), error = errno;
    ck_assert_int_eq(status, -1);
    ck_assert_int_eq(error, ETIMEDOUT);
    free(output);
}
END_TEST

START_TEST(a_status_that_was_lost_is_not_success)
{
    const struct tpv_command command = { .argv = TPV_WORDS("/bin/false") };
    char *output;

    signal(SIGCHLD, SIG_IGN);
    ck_assert_int_eq(tpv_child_run(&command, 60, &output), TPV_STATUS_UNKNOWN);
    free(output);
}
END_TEST

START_TEST(a_command_of_slurms_that_fails_is_slurms_silence)
{
    const struct tpv_slurm slurm = { "/bin", .deadline = tpv_now() + 10 };
    struct tpv_error err;

    ck_assert_int_eq(tpv_slurm_call(&slurm, TPV_WORDS("false"), NULL, &err), -1);
    expect_error(&err, TPV_ID_SLURM_SILENT);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_command_of_slurms_that_fails_is_slurms_silence);
    tcase_add_test(tests, a_status_that_was_lost_is_not_success);
    tcase_add_test(tests, relay_labels_our_lines_and_drops_the_rest);
    tcase_add_loop_test(tests, relay_of_any_bytes_is_bounded_and_clean, 0, 100);
    tcase_add_loop_test(tests, gpus_are_counted_in_every_spelling, 0, TPV_COUNT(resources));
    tcase_add_test(tests, memory_is_read_in_any_unit);
    tcase_add_test(tests, a_job_cannot_use_roots_keys);
    tcase_add_test(tests, an_options_text_is_not_an_option);
    tcase_add_test(tests, a_line_without_the_key_is_not_heard);
    tcase_add_loop_test(tests, slurms_limit_is_found_however_it_is_written, 0, TPV_COUNT(limits));
    tcase_add_test(tests, arguments_split_as_in_a_shell_without_expansion);
    tcase_add_test(tests, the_programs_own_options_are_not_sruns);
    tcase_add_test(tests, a_bad_plugin_argument_is_named_and_turns_nothing_on);
    tcase_add_test(tests, only_the_first_task_that_reports_is_heard);
    tcase_add_test(tests, a_child_works_with_standard_input_closed);
    tcase_add_test(tests, a_slow_child_is_ended);
}
