/* Sections of the configuration file, their host lists, and patterns in paths. */
#include "common/base/hostlist.h"
#include "common/base/path.h"
#include "common/config/sources.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

static tpv_config *config;

/* As node n3 reads it, for a job of the partition big. */
static int read_file(const char *text, bool prolog)
{
    setenv("SLURMD_NODENAME", "n3", 1);
    setenv("SLURM_JOB_PARTITION", "big", 1);
    config = tpv_config_new();
    tpv_config_set(config, "prolog", prolog ? "on" : "off");
    return tpv_config_read_text(config, "f", strdupa(text), strlen(text));
}

static const struct {
    const char *text, *key, *for_root, *for_job;
} values[] = {
    { "expect-gpus=8\n[node n[1-4]]\nexpect-gpus=4", "expect-gpus", "4", "4" },
    { "expect-gpus=8\n[node n[1-2,4],n30]\nexpect-gpus=4", "expect-gpus", "8", "8" },
    { "\xef\xbb\xbf [ NODE\xc2\xa0 a1, n[2, 3] ] # [x]\r\nexpect-gpus=4\r\n", "expect-gpus", "4",
      "4" },
    { "[node=n3];\nexpect-gpus=4\n[Partition small, big]\nexpect-gpus=2", "expect-gpus", "2", "2" },
    { "[partition big]\nexpect-gpus=2\n[partition bigger]\nexpect-gpus=1", "expect-gpus", "2",
      "2" },
    { "[prolog]\nlevel=deep\n[job]\nlevel=quick", "level", "deep", "quick" },
    { "[node n3]\nlevel=deep", "level", "deep", "standard" },
    { "waive=ecc\n[prolog]\nwaive=xid\nwaive=hang", "waive", "xid,hang", "ecc" },
};

START_TEST(a_section_holds_for_its_own_runs)
{
    for (int prolog = 0; prolog < 2; prolog++) {
        ck_assert_msg(read_file(values[_i].text, prolog) == 0, "%s", tpv_config_error(config));
        ck_assert_str_eq(tpv_config_get(config, values[_i].key),
                         prolog ? values[_i].for_root : values[_i].for_job);
        tpv_config_free(config);
    }
}
END_TEST

static const struct {
    const char *text, *why;
} mistakes[] = {
    { "\n[nodes n1]", "f:2: unknown section 'nodes'" },
    { "[node n[1-4]", "f:1: 'n[1-4' is no host list: a bracket is not closed" },
    { "[node n[4-1]]", "runs backwards" },
    { "[node n*]", "a character that no node's name has" },
    { "[node n[1-999]x[1-999]]", "more than 65536" },
    { "[node]", "it names no node" },
    { "[partition]", "names no partition" },
    { "[prolog n1]", "cannot be combined" },
    { "[job] level=quick", "must stand alone" },
    { "[node n9]\nlevel=fast", "f:2: level:" },
};

START_TEST(a_mistake_is_refused_with_its_line)
{
    ck_assert_int_eq(read_file(mistakes[_i].text, false), -1);
    ck_assert_msg(strstr(tpv_config_error(config), mistakes[_i].why), "%s",
                  tpv_config_error(config));
    tpv_config_free(config);
}
END_TEST

START_TEST(a_nodes_waiver_covers_no_other_node)
{
    ck_assert_int_eq(read_file("waive=hang\n[node n3]\nwaive=hang,ecc", false), 0);
    ck_assert(tpv_is_waived(&config->values.settings.waivers, TPV_ID_ECC));
    ck_assert(!tpv_is_waived(&config->values.settings.job_waivers, TPV_ID_ECC));
    ck_assert(tpv_is_waived(&config->values.settings.job_waivers, TPV_ID_HANG));
    tpv_config_free(config);
}
END_TEST

START_TEST(a_host_list_gives_back_the_names_that_it_was_made_of)
{
    unsigned seed = 16;

    for (int round = 0; round < 500; round++) {
        struct tpv_strings names = { 0 }, again = { 0 };
        struct tpv_error err;

        for (int i = 0, count = 1 + rand_r(&seed) % 40; i < count; i++)
            tpv_strings_add(&names, "%s%0*d", rand_r(&seed) % 3 ? "n" : "r1-gpu", rand_r(&seed) % 3,
                            rand_r(&seed) % 120);

        char *list = tpv_hostlist(names.list, (size_t)names.count);
        ck_assert_int_eq(tpv_host_names(&again, list, &err), 0);

        char *twice = tpv_hostlist(again.list, (size_t)again.count);
        ck_assert_str_eq(list, twice);
        free(list);
        free(twice);
        tpv_strings_clear(&names);
        tpv_strings_clear(&again);
    }
}
END_TEST

START_TEST(a_path_takes_job_node_and_time)
{
    char path[128] = "/a/%j-%n-%%j-%s-%t%";

    setenv("SLURM_JOB_ID", "../7", 1);
    setenv("SLURMD_NODENAME", "n3", 1);
    tpv_path_expand(path, sizeof path);
    ck_assert_int_eq(strncmp(path, "/a/.._7-n3-%j-%s-20", strlen("/a/.._7-n3-%j-%s-20")), 0);
    ck_assert_str_eq(path + strlen("/a/.._7-n3-%j-%s-20270102T050000"), "Z%");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_section_holds_for_its_own_runs, 0, TPV_COUNT(values));
    tcase_add_loop_test(tests, a_mistake_is_refused_with_its_line, 0, TPV_COUNT(mistakes));
    tcase_add_test(tests, a_nodes_waiver_covers_no_other_node);
    tcase_add_test(tests, a_host_list_gives_back_the_names_that_it_was_made_of);
    tcase_add_test(tests, a_path_takes_job_node_and_time);
}
