/* The user's command, taken apart. */
#include "plugin/program.h"

#include "tests/support/suite.h"

static const struct {
    const char *command, *launcher, *changes, *words;
    bool container;
} commands[] = {
    { "python a.py B=1", "", "", "python a.py B=1" },
    { "/usr/bin/env -u X --unset=Y A='b c' env -- B= torchrun", "", "X Y A=b\\ c B=", "torchrun" },
    { "env CUDA_VISIBLE_DEVICES=0 A=1 app", "", "A=1", "app" },
    { "env -i A=1 app", "", "", "" },
    { "env -u", "", "", "" },
    { "env A=1 apptainer -s -c my.conf exec -ceB /a --nv --sharens --env B=2 --x=1 i.sif env C=3 "
      "app",
      "env A=1 apptainer -s -c my.conf exec -ceB /a --nv --env B=2 --x=1 i.sif", "C=3", "app",
      true },
    { "singularity run -B/a i.sif --flag", "singularity exec -B/a i.sif", "", "", true },
    { "apptainer exec --new value i.sif app", "", "", "", true },
    { "apptainer exec -B", "", "", "", true },
    { "apptainer shell i.sif", "", "", "", true },
    { "podman run image python", "", "", "", true },
};

static void expect_words(const struct tpv_strings *words, const char *expected)
{
    struct tpv_strings text = { 0 };

    tpv_strings_add_quoted(&text, "", words);
    ck_assert_str_eq(text.list[0], expected);
    tpv_strings_clear(&text);
}

START_TEST(a_command_gives_its_launcher_its_variables_and_its_program)
{
    struct tpv_strings words = { 0 };
    struct tpv_user_program program;
    struct tpv_error err;

    ck_assert_int_eq(tpv_strings_split(&words, commands[_i].command, "it", &err), 0);
    tpv_user_program_read(&program, words.list);
    expect_words(&program.launcher, commands[_i].launcher);
    expect_words(&program.changes, commands[_i].changes);
    expect_words(&program.words, commands[_i].words);
    ck_assert_int_eq(program.container, commands[_i].container);
    tpv_user_program_clear(&program);
    tpv_strings_clear(&words);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_command_gives_its_launcher_its_variables_and_its_program, 0,
                        TPV_COUNT(commands));
}
