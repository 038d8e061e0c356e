/* Seeded properties of the parsers. The loop's index is the seed. */
#include "tests/fuzz/config_rules.h"
#include "tests/support/suite.h"

#include <ctype.h>

#define SEEDS 4
#define ROUNDS 500

static unsigned state;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&state) % limit;
}

#define ANY(...)                                                                                   \
    ((const char *[]){                                                                             \
        __VA_ARGS__ })[below(sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *))]

/* Each value as it is shown, and another way to write it. */
static const struct {
    const char *key, *shown, *other;
} entries[] = {
    { "level", "deep", "DEEP" },
    { "backend", "host", "Host" },
    { "ranks", "12", "012" },
    { "timeout", "150", "2 min 30 s" },
    { "duration", "5400", "1.5h" },
    { "verbose", "on", "Yes" },
    { "drain", "off", "FALSE" },
    { "on-fail", "requeue", "Requeue" },
    { "report", "/Var/a b#1.json", "/Var/a b#1.json" },
    { "waive", "straggler,peer-copy", "Straggler , PEER_COPY," },
    { "threshold", "straggler-percent:62.5", "straggler-percent = 62.50 %" },
    { "expect-ports", "mlx5_0:400,mlx5_1:200", "mlx5_0: 400 Gb/s, mlx5_1=200G" },
    { "inject", "corrupt,rank=1,min-bytes=2097152;hang,node=n2",
      "CORRUPT, Min-Bytes = 2 MiB, rank=1; hang, node=n2" },
};

static void append_key(char *text, size_t size, const char *key)
{
    for (; *key; key++)
        tpv_text_append(text, size, "%c", below(2) ? *key : *key == '-' ? '_' : toupper(*key));
}

static const char *any_value(size_t entry)
{
    return below(2) ? entries[entry].shown : entries[entry].other;
}

static void untidy_file(char *text, size_t size)
{
    const char *newline = ANY("\n", "\r\n", "\r");
    const size_t first = below(TPV_COUNT(entries));

    tpv_text_copy(text, size, ANY("", "\xef\xbb\xbf"));
    for (size_t i = 0; i < TPV_COUNT(entries); i++) {
        const size_t entry = (first + i) % TPV_COUNT(entries);
        const char *quote = ANY("", "\"", "'");

        tpv_text_append(text, size, "%s%s", ANY("", " \t", "# level = quick", "; a"), newline);
        tpv_text_append(text, size, "%s", ANY("", "\t", "  "));
        append_key(text, size, entries[entry].key);
        tpv_text_append(text, size, "%s%s%s%s", ANY("=", " = ", "\t=\t", "\xc2\xa0=\xc2\xa0"),
                        quote, any_value(entry), quote);
        tpv_text_append(text, size, "%s", ANY("", " ", "\t# it's \"so\"", " #"));
        tpv_text_append(text, size, "%s", i + 1 < TPV_COUNT(entries) || below(2) ? newline : "");
    }
}

static void assert_entries(tpv_config *config, int status)
{
    ck_assert_msg(status == 0, "%s", tpv_config_error(config));
    for (size_t i = 0; i < TPV_COUNT(entries); i++)
        FUZZ_REQUIRE(strcmp(tpv_config_get(config, entries[i].key), entries[i].shown) == 0);
    tpv_config_free(config);
}

START_TEST(an_untidy_file_reads_as_the_tidy_one)
{
    char text[4096];

    state = (unsigned)_i;
    for (int round = 0; round < ROUNDS; round++) {
        tpv_config *config = tpv_config_new();

        untidy_file(text, sizeof text);
        assert_entries(config, tpv_config_read_text(config, "a.conf", text, strlen(text)));
    }
}
END_TEST

START_TEST(arguments_and_variables_read_as_the_file_does)
{
    char words[TPV_COUNT(entries)][128];
    const char *list[TPV_COUNT(entries) + 1] = { NULL };

    state = (unsigned)_i;
    for (int round = 0; round < ROUNDS; round++) {
        tpv_config *config = tpv_config_new();

        for (size_t i = 0; i < TPV_COUNT(entries); i++) {
            tpv_text_copy(words[i], sizeof words[i], round % 2 ? "--" : "TP_VALIDATE_");
            append_key(words[i], sizeof words[i], entries[i].key);
            tpv_text_append(words[i], sizeof words[i], "=%s", any_value(i));
            list[i] = words[i];
        }
        assert_entries(config, round % 2
                                   ? tpv_config_read_arguments(config, TPV_COUNT(entries), list)
                                   : tpv_config_read_environment(config, list));
    }
}
END_TEST

static void damage(char *text)
{
    const size_t length = strlen(text);

    for (size_t count = 1 + below(3); count > 0; count--)
        text[below(length)] =
            (char)(below(2) ? (int)below(256) : *ANY(",", ";", "=", ":", "9", "#"));
}

START_TEST(a_damaged_file_is_refused_or_sound)
{
    char text[4096];
    int refusals = 0;

    state = (unsigned)_i;
    for (int round = 0; round < ROUNDS; round++) {
        tpv_config *config = tpv_config_new();

        untidy_file(text, sizeof text);
        damage(text);
        const int status = tpv_config_read_text(config, "a.conf", text, strlen(text));
        require_sound(config, status);
        refusals += status < 0;
        tpv_config_free(config);
    }
    ck_assert(refusals > 0 && refusals < ROUNDS);
}
END_TEST

START_TEST(a_damaged_option_or_drill_is_refused_or_sound)
{
    char text[128];
    const char *word = text;
    int refusals = 0;

    state = (unsigned)_i;
    for (int round = 0; round < 4 * ROUNDS; round++) {
        const size_t entry = round % 2 ? below(TPV_COUNT(entries)) : TPV_COUNT(entries) - 1;
        tpv_config *config = tpv_config_new();

        snprintf(text, sizeof text, "--%s=%s", entries[entry].key, any_value(entry));
        damage(text);
        const int status = tpv_config_read_arguments(config, 1, &word);
        require_sound(config, status);
        refusals += status < 0;
        tpv_config_free(config);
    }
    ck_assert(refusals > 0 && refusals < 4 * ROUNDS);
}
END_TEST

START_TEST(a_key_with_one_wrong_letter_names_the_right_one)
{
    const char *key;
    char slip[32], expected[64];

    state = (unsigned)_i;
    for (size_t i = 0; (key = tpv_option_name(i)); i++) {
        tpv_config *config = tpv_config_new();

        tpv_text_copy(slip, sizeof slip, key);
        slip[strlen(key) > 2 ? below(strlen(key)) : 1] = '~';
        snprintf(expected, sizeof expected, "the nearest is '%s'", key);
        ck_assert_int_eq(tpv_config_set(config, slip, "1"), -1);
        ck_assert_msg(strstr(tpv_config_error(config), expected), "%s", tpv_config_error(config));
        tpv_config_free(config);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_untidy_file_reads_as_the_tidy_one, 0, SEEDS);
    tcase_add_loop_test(tests, arguments_and_variables_read_as_the_file_does, 0, SEEDS);
    tcase_add_loop_test(tests, a_damaged_file_is_refused_or_sound, 0, SEEDS);
    tcase_add_loop_test(tests, a_damaged_option_or_drill_is_refused_or_sound, 0, SEEDS);
    tcase_add_loop_test(tests, a_key_with_one_wrong_letter_names_the_right_one, 0, SEEDS);
}
