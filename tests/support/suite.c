#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    const char *slash = argc > 0 ? strrchr(argv[0], '/') : NULL;
    Suite *suite = suite_create(slash ? slash + 1 : "unit");
    TCase *tests = tcase_create("all");

    /* Only a backstop for a hung test: none may depend on the machine's speed. */
    tcase_set_timeout(tests, 300);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int ok = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
