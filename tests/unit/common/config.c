/* Options from the command line, the environment and the file. */
#include "common/base/text.h"
#include "common/config/sources.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tpv_config *config;
static char path[64];

static void write_file(const char *text)
{
    FILE *out = fopen(path, "w");

    ck_assert(out && fputs(text, out) >= 0 && fclose(out) == 0);
}

static void begin(void)
{
    clearenv();
    config = tpv_config_new();
    tpv_text_copy(path, sizeof path, "/tmp/tpv-config-XXXXXX");
    ck_assert_int_eq(close(mkstemp(path)), 0);
}

static void end(void)
{
    tpv_config_free(config);
    unlink(path);
}

/* Parses words that blanks separate, with the test's own file. */
static int parse(const char *words)
{
    const char *argv[16] = { "--config", path };
    char copy[256], *rest = copy;
    int argc = 2;

    tpv_text_copy(copy, sizeof copy, words);
    while ((argv[argc] = tpv_next_item(&rest, " ")))
        argc++;
    return tpv_config_parse(config, argc, argv);
}

#define assert_value(key, value) ck_assert_str_eq(tpv_config_get(config, key), value)
#define assert_error(part)                                                                         \
    ck_assert_msg(strstr(tpv_config_error(config), part), "%s", tpv_config_error(config))

static const struct {
    const char *words, *key, *value;
} accepted[] = {
    { "", "level", "standard" },
    { "", "backend", "cuda" },
    { "", "timeout", "300" },
    { "", "on-fail", "stop" },
    { "", "on-untested", "stop" },
    { "", "max-drained", "8" },
    { "", "seed", "" },
    { "", "expect-gpus", "" },
    { "--prolog", "level", "quick" },
    { "--prolog --level=deep", "level", "deep" },
    { "--level quick", "timeout", "60" },
    { "--level=deep", "timeout", "900" },
    { "--level=deep --duration=1m", "timeout", "360" },
    { "--level=deep --timeout=45", "timeout", "45" },
    { "--LEVEL=Quick", "level", "quick" },
    { "--on_fail=requeue", "on-fail", "requeue" },
    { "--verbose --seed=0", "verbose", "on" },
    { "--drain off", "drain", "off" },
    { "--seed=9223372036854775807", "seed", "9223372036854775807" },
    { "--timeout=2.5", "timeout", "2.5" },
    { "--timeout=500ms", "timeout", "0.5" },
    { "--timeout=1H30min", "timeout", "5400" },
    { "--timeout=1:30", "timeout", "90" },
    { "--timeout=01:00:05", "timeout", "3605" },
    { "--checks=collectives,", "checks", "collectives" },
    { "--expect-gpus=0", "expect-gpus", "0" },
    { "--expect-ports=mlx5_0=400G,mlx5_1:2.5,mlx5_0:200", "expect-ports", "mlx5_1:2.5,mlx5_0:200" },
    { "--threshold=Straggler_Percent=50%", "threshold", "straggler-percent:50" },
    { "--waive=straggler --waive=peer-copy,straggler", "waive", "peer-copy,straggler" },
    { "--waive=straggler --waive=", "waive", "" },
    { "--inject=Corrupt,rank=ALL,min_bytes=1.5K", "inject", "corrupt,rank=all,min-bytes=1536" },
    { "--inject=slow,node=N2 --inject=hang,rank=1,once", "inject",
      "slow,node=N2,delay=0.02;hang,rank=1,once" },
    { "--ranks=8 --tp=2 --pp=2", "tp", "2" },
};

START_TEST(options_give_their_value)
{
    ck_assert_msg(parse(accepted[_i].words) == 0, "%s", tpv_config_error(config));
    assert_value(accepted[_i].key, accepted[_i].value);
}
END_TEST

static const struct {
    const char *words, *error;
} refused[] = {
    { "--levle=quick", "unknown option 'levle'; the nearest is 'level'" },
    { "--level=qiuck", "the nearest is 'quick'. Choose from: quick, standard, deep" },
    { "--checks=colectives", "unknown check 'colectives'; the nearest is 'collectives'" },
    { "--level", "--level needs a value" },
    { "--report --verbose", "--report needs a value" },
    { "--report=", "empty" },
    { "quick", "'quick' is not an option" },
    { "--list", "starts no validation" },
    { "--checks=", "no check to run" },
    { "--checks=collectives --skip=collectives", "no check to run" },
    { "--on-untested=requeue", "Choose from: stop, continue" },
    { "--ranks=0", "from 1 to 256" },
    { "--ranks=257", "from 1 to 256" },
    { "--ranks=2x", "not a whole number" },
    { "--seed=-1", "not a whole number" },
    { "--seed=18446744073709551617", "not a whole number" },
    { "--timeout=0", "not a time" },
    { "--timeout=nan", "not a time" },
    { "--timeout=1,5", "not a time" },
    { "--timeout=1m30", "not a time" },
    { "--timeout=8d", "not a time" },
    { "--ranks=6 --tp=2 --pp=2", "is 4, which does not divide the 6 ranks" },
    { "--ranks=4 --tp=65536 --pp=65536", "does not divide" },
    { "--inject=corrupt", "either rank=R or node=NAME" },
    { "--inject=corrupt,rank=1,node=n1", "either rank=R or node=NAME" },
    { "--inject=corupt,rank=1", "the nearest is 'corrupt'" },
    { "--inject=corrupt,rank=1,rank=2", "twice" },
    { "--inject=corrupt,rank=1,peer=1", "two ends" },
    { "--inject=corrupt,rank=1,min-bytes=4Q", "not a size" },
    { "--inject=memory,rank=1,peer=0", "does not apply" },
    { "--inject=hang,rank=2 --ranks=2", "numbered 0 to 1" },
    { "--waive=stragler", "the nearest is 'straggler'" },
    { "--threshold=straggler-percent", "needs a value" },
    { "--expect-ports=mlx5_0", "such as mlx5_0:400" },
    { "--config=/nonexistent/a.conf", "/nonexistent/a.conf: No such file" },
    { "--config=/", "Is a directory" },
    { "--config=/dev/zero", "at most 64 KiB" },
};

START_TEST(bad_options_are_refused_with_the_cause)
{
    ck_assert_int_eq(parse(refused[_i].words), -1);
    assert_error(refused[_i].error);
}
END_TEST

static const struct {
    const char *text, *error;
} bad_files[] = {
    { "# a\r\n\r\nlevle = quick", ":3: unknown key 'levle'; the nearest is 'level'" },
    { "seed = 1\nbackend = cpu\n", ":2: backend: unknown value 'cpu'" },
    { "level quick", ":1: 'level quick' has no '='" },
    { "report = \"a", ":1: report: a quote is not closed" },
    { "report = \"a\" b", ":1: report: text follows" },
    { "checks = # later", ":1: checks: none is named" },
    { "config = other.conf", ":1: one file cannot name another" },
    { "level = \033[2Jx", "'?[2Jx'" },
};

START_TEST(bad_files_are_refused_with_the_line)
{
    write_file(bad_files[_i].text);
    ck_assert_int_eq(parse("--backend=host"), -1);
    assert_error(path);
    assert_error(bad_files[_i].error);
}
END_TEST

START_TEST(names_keep_their_case_and_marks)
{
    write_file("report = /Logs/a#1;b=c d.json # note\nbaseline = ' a # b '\n");
    ck_assert_int_eq(parse(""), 0);
    assert_value("report", "/Logs/a#1;b=c d.json");
    assert_value("baseline", " a # b ");
}
END_TEST

START_TEST(arguments_beat_variables_which_beat_the_file)
{
    write_file("seed = 1\ntp = 1\npp = 1\ninject = hang,rank=0\ninject = crash,rank=1\n");
    setenv("TP_VALIDATE_SEED", "2", 1);
    setenv("TP_VALIDATE_TP", "2", 1);
    setenv("TP_VALIDATE_PP", "", 1);
    setenv("TP_VALIDATE_INJECT", "memory,rank=2", 1);
    ck_assert_int_eq(parse("--seed=3"), 0);
    assert_value("seed", "3");
    assert_value("tp", "2");
    assert_value("pp", "1");
    assert_value("inject", "memory,rank=2");
    ck_assert(tpv_config_given(config, "pp") && !tpv_config_given(config, "on-untested"));
}
END_TEST

START_TEST(a_check_named_by_the_user_runs_though_the_site_skips_it)
{
    write_file("skip = collectives\n");
    ck_assert_int_eq(parse("--checks=collectives"), 0);
    assert_value("checks", "collectives");
}
END_TEST

START_TEST(any_check_can_be_chosen_at_any_level)
{
    ck_assert_int_eq(parse("--level=quick"), 0);
    for (size_t i = 0; tpv_check_name(i); i++) {
        ck_assert_int_eq(tpv_config_set(config, "checks", ""), 0);
        ck_assert_int_eq(tpv_config_set(config, "checks", tpv_check_name(i)), 0);
        assert_value("checks", tpv_check_name(i));
    }
}
END_TEST

START_TEST(a_prolog_ignores_the_environment)
{
    write_file("inject = memory,rank=0\n");
    setenv("TP_VALIDATE_INJECT", "corrupt,rank=1", 1);
    setenv("TP_VALIDATE_NVML_LIBRARY", "/tmp/mine.so", 1);
    setenv("TP_VALIDATE_LEVEL", "nonsense", 1);
    ck_assert_int_eq(parse("--prolog"), 0);
    assert_value("inject", "memory,rank=0");
    assert_value("nvml-library", "");
}
END_TEST

START_TEST(only_an_argument_makes_a_prolog)
{
    write_file("prolog = on\n");
    setenv("TP_VALIDATE_PROLOG", "on", 1);
    ck_assert_int_eq(parse(""), 0);
    assert_value("prolog", "off");
    assert_value("level", "standard");
}
END_TEST

START_TEST(only_a_near_miss_of_a_variable_is_refused)
{
    setenv("TP_VALIDATE_PLUGIN_LEVEL", "x", 1);
    setenv("TP_VALIDATE_HOME", "x", 1);
    setenv("TP_VALIDATE_IP", "x", 1);
    ck_assert_int_eq(parse(""), 0);
    setenv("TP_VALIDATE_ON_FIAL", "stop", 1);
    ck_assert_int_eq(parse(""), -1);
    assert_error("TP_VALIDATE_ON_FIAL; the nearest is TP_VALIDATE_ON_FAIL");
}
END_TEST

START_TEST(a_variable_can_name_the_file)
{
    write_file("seed = 7");
    setenv("TP_VALIDATE_CONFIG", path, 1);
    ck_assert_int_eq(tpv_config_parse(config, 0, NULL), 0);
    assert_value("seed", "7");
}
END_TEST

START_TEST(only_the_default_file_may_be_absent)
{
    ck_assert_int_eq(tpv_config_read_file(config, "/nonexistent/a.conf", false), 0);
    ck_assert_int_eq(tpv_config_read_file(config, "/nonexistent/a.conf", true), -1);
}
END_TEST

START_TEST(a_refused_value_changes_nothing)
{
    char name[TPV_MAX_VALUE + 2] = "";

    ck_assert_int_eq(tpv_config_set(config, "inject", "hang,rank=0"), 0);
    ck_assert_int_eq(tpv_config_set(config, "inject", "crash,rank=1;nonsense"), -1);
    assert_value("inject", "hang,rank=0");
    memset(name, 'a', TPV_MAX_VALUE);
    ck_assert_int_eq(tpv_config_set(config, "report", name), 0);
    name[TPV_MAX_VALUE] = 'a';
    ck_assert_int_eq(tpv_config_set(config, "report", name), -1);
    assert_error("longer than 4095 bytes");
    ck_assert_uint_eq(strlen(tpv_config_get(config, "report")), TPV_MAX_VALUE);
    ck_assert_ptr_null(tpv_config_get(config, "nonsense"));
}
END_TEST

START_TEST(a_ninth_drill_is_refused)
{
    for (int i = 0; i < TPV_MAX_DRILLS; i++)
        ck_assert_int_eq(tpv_config_set(config, "inject", "hang,rank=0"), 0);
    ck_assert_int_eq(tpv_config_set(config, "inject", "hang,rank=0"), -1);
}
END_TEST

START_TEST(every_parameter_of_a_drill_reaches_its_field)
{
    struct tpv_settings settings;
    const struct tpv_drill *drill = &settings.drills[0];

    ck_assert_int_eq(parse("--inject=slow,rank=3,peer=5,min-bytes=196KiB,collective=alltoall,"
                           "operator=max,across-nodes,once,unless=NCCL_P2P_DISABLE,delay=5ms"),
                     0);
    ck_assert_int_eq(tpv_config_settle(config, &settings), 0);
    ck_assert(drill->kind == TPV_DRILL_SLOW && drill->rank == 3 && drill->peer == 5);
    ck_assert(drill->min_bytes == 196 * TPV_KIB && drill->across_nodes && drill->once);
    ck_assert_str_eq(drill->collective, "alltoall");
    ck_assert_str_eq(drill->reduction, "max");
    ck_assert_str_eq(drill->unless, "NCCL_P2P_DISABLE");
    ck_assert_double_eq_tol(drill->delay, 0.005, 1e-12);
}
END_TEST

START_TEST(a_threshold_is_kept_as_a_number)
{
    struct tpv_settings settings = { 0 };

    set_option(&settings, "threshold",
               "straggler-percent:80, leftover-wait-seconds=0.5, straggler-percent:2.5");
    ck_assert_double_eq(tpv_threshold(&settings, TPV_THRESHOLD_STRAGGLER), 2.5);
    ck_assert_double_eq(tpv_threshold(&settings, TPV_THRESHOLD_LEFTOVER_WAIT), 0.5);
    ck_assert_double_eq(tpv_threshold(&settings, TPV_THRESHOLD_MEMORY_WARN), 75);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_threshold_is_kept_as_a_number);
    tcase_add_checked_fixture(tests, begin, end);
    tcase_add_loop_test(tests, options_give_their_value, 0, TPV_COUNT(accepted));
    tcase_add_loop_test(tests, bad_options_are_refused_with_the_cause, 0, TPV_COUNT(refused));
    tcase_add_loop_test(tests, bad_files_are_refused_with_the_line, 0, TPV_COUNT(bad_files));
    tcase_add_test(tests, names_keep_their_case_and_marks);
    tcase_add_test(tests, arguments_beat_variables_which_beat_the_file);
    tcase_add_test(tests, a_check_named_by_the_user_runs_though_the_site_skips_it);
    tcase_add_test(tests, any_check_can_be_chosen_at_any_level);
    tcase_add_test(tests, a_prolog_ignores_the_environment);
    tcase_add_test(tests, only_an_argument_makes_a_prolog);
    tcase_add_test(tests, only_a_near_miss_of_a_variable_is_refused);
    tcase_add_test(tests, a_variable_can_name_the_file);
    tcase_add_test(tests, only_the_default_file_may_be_absent);
    tcase_add_test(tests, a_refused_value_changes_nothing);
    tcase_add_test(tests, a_ninth_drill_is_refused);
    tcase_add_test(tests, every_parameter_of_a_drill_reaches_its_field);
}
