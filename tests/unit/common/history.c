/* A node's history on disk. Only root's files are trusted, so the tests need root. */
#include "common/base/clock.h"
#include "common/history/store.h"
#include "tests/support/suite.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define KILLS 1000
#define WRITERS 32
#define EACH 15
#define MOST_RECORDS 600 /* that the room for actions holds */

static char folder[] = "/tmp/tpv-history.XXXXXX";
static const struct tpv_history_file file = { folder, "n1" };
static struct tpv_pool pool;
static size_t size;

static void make_folder(void)
{
    ck_assert_ptr_nonnull(mkdtemp(folder));
}

static void remove_files(void)
{
    ck_assert_int_eq(chdir(folder), 0);
    unlink("n1.history");
    unlink("n1.draft");
}

static void remove_folder(void)
{
    remove_files();
    ck_assert_int_eq(rmdir(folder), 0);
    tpv_pool_free(&pool);
}

/* One action, among so much routine that the file is often thinned. */
static int add_record(int number, int age)
{
    struct tpv_event events[40];
    struct tpv_error err;
    char text[16];

    snprintf(text, sizeof text, "%d", number);
    events[0] = (struct tpv_event){ TPV_EVENT_ACTION, 1, age, .action = { "drain", text } };
    for (size_t i = 1; i < TPV_COUNT(events); i++)
        events[i] = (struct tpv_event){ TPV_EVENT_RUN, 1, age,
                                        .run = { "health", "", "quick", "pass", "", "a boot's id",
                                                 "86400" } };
    return tpv_history_add(&file, (struct tpv_events){ events, TPV_COUNT(events) }, false, &err);
}

static void count_records(int *times)
{
    struct tpv_error err;
    char *text = tpv_history_load(&file, &size, &err);

    ck_assert_msg(text, "%s", err.message);

    const struct tpv_events events = tpv_events_read(text, size, &pool);
    ck_assert_int_eq(events.damaged, 0);
    TPV_FOR (event, events)
        if (event->kind == TPV_EVENT_ACTION)
            times[strtol(event->action.text, NULL, 10) % MOST_RECORDS]++;
    free(text);
}

static void expect_finished(const bool *finished)
{
    int times[MOST_RECORDS] = { 0 };

    count_records(times);
    for (int i = 0; i < MOST_RECORDS; i++)
        ck_assert_msg(times[i] == 1 || (times[i] == 0 && !finished[i]),
                      "record %d is there %d times", i, times[i]);
}

static void *shared(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

START_TEST(a_writer_that_is_killed_loses_no_finished_record)
{
    struct {
        int next;
        bool finished[MOST_RECORDS];
    } *work = shared(sizeof *work);
    unsigned seed = 16;

    for (int kills = 0; kills < KILLS;) {
        const int first = work->next;
        const pid_t writer = fork();
        int status;

        for (int i; writer == 0 && (i = work->next++) < MOST_RECORDS;)
            work->finished[i] = add_record(i, 1) == 0;
        if (writer == 0)
            _exit(0);
        while (((volatile typeof(work))work)->next == first)
            tpv_sleep(1e-5);
        tpv_sleep(rand_r(&seed) % 500 * 1e-6);
        kill(writer, SIGKILL);
        waitpid(writer, &status, 0);
        kills += WIFSIGNALED(status);
        if (work->next < MOST_RECORDS && kills < KILLS)
            continue;
        expect_finished(work->finished);
        remove_files();
        memset(work, 0, sizeof *work);
    }
}
END_TEST

START_TEST(writers_at_once_lose_no_record)
{
    bool finished[MOST_RECORDS] = { 0 };
    int status;

    for (int writer = 0; writer < WRITERS; writer++) {
        const bool child = fork() == 0;

        for (int i = writer * EACH; i < (writer + 1) * EACH; i++) {
            finished[i] = true;
            if (child && add_record(i, 1) < 0)
                _exit(1);
        }
        if (child)
            _exit(0);
    }
    while (wait(&status) > 0)
        ck_assert_int_eq(status, 0);
    expect_finished(finished);
}
END_TEST

START_TEST(a_line_cut_anywhere_costs_only_itself)
{
    struct stat whole;

    for (off_t cut = 1; cut < 70; cut++) {
        remove_files();
        add_record(1, 1);
        ck_assert(stat("n1.history", &whole) == 0 &&
                  truncate("n1.history", whole.st_size - cut) == 0);
        add_record(2, 1);
        expect_finished((bool[MOST_RECORDS]){ false, true, true });
    }
}
END_TEST

START_TEST(years_of_routine_keep_the_file_small_and_its_drains)
{
    int times[MOST_RECORDS] = { 0 };

    for (int day = 0; day < 3 * MOST_RECORDS; day++)
        ck_assert_int_eq(add_record(day, 1 + day * TPV_DAY), 0);
    count_records(times);
    ck_assert_uint_lt(size, TPV_HISTORY_BYTES + 8 * TPV_KIB);
    for (int i = 0; i < MOST_RECORDS; i++)
        ck_assert_int_ge(times[i], 1);
}
END_TEST

void add_tests(TCase *tests)
{
    if (geteuid() != 0)
        return;
    tcase_add_checked_fixture(tests, make_folder, remove_folder);
    tcase_add_test(tests, a_writer_that_is_killed_loses_no_finished_record);
    tcase_add_test(tests, writers_at_once_lose_no_record);
    tcase_add_test(tests, a_line_cut_anywhere_costs_only_itself);
    tcase_add_test(tests, years_of_routine_keep_the_file_small_and_its_drains);
}
