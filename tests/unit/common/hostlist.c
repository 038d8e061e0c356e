#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/config/words.h"
#include "tests/support/suite.h"

#include <stdlib.h>

static const struct {
    const char *names, *list;
} hosts[] = {
    { "", "" },
    { "n1", "n1" },
    { "n7 n3 login n1 n2 n1 login", "login,n[1-3,7]" },
    { "n9 n10 n11", "n[9-11]" },
    { "gpu098 gpu099 gpu100 gpu007", "gpu[007,098-100]" },
    { "n1 n01 n02 n2", "n[1-2,01-02]" },
    { "n9 n010", "n[9,010]" },
    { "n n1 n2", "n,n[1-2]" },
    { "r1n1 r1n2 r2n1 a1b", "a1b,r1n[1-2],r2n1" },
    { "n99999999999999999999 n1", "n1,n99999999999999999999" },
};

START_TEST(hosts_are_compressed_as_slurm_reads_them)
{
    const char *names[16];
    char copy[128], *rest = copy;
    size_t count = 0;

    tpv_text_copy(copy, sizeof copy, hosts[_i].names);
    while ((names[count] = tpv_next_item(&rest, " ")))
        count++;

    char *list = tpv_hostlist(names, count);
    ck_assert_str_eq(list, hosts[_i].list);
    free(list);
}
END_TEST

START_TEST(ranks_are_compressed)
{
    char *list = tpv_ranklist((const int[]){ 7, 2, 0, 1, 3, 2, 9, 10 }, 8);
    char *empty = tpv_ranklist(NULL, 0);

    ck_assert_str_eq(list, "0-3,7,9-10");
    ck_assert_str_eq(empty, "");
    free(list);
    free(empty);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, hosts_are_compressed_as_slurm_reads_them, 0, TPV_COUNT(hosts));
    tcase_add_test(tests, ranks_are_compressed);
}
