/* Frames, plans, and whom the hub admits. */
#include "leader/control/hub.h"
#include "common/base/clock.h"
#include "common/net/plan.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define SECONDS 60

START_TEST(frames_larger_than_the_socket_arrive_whole_and_in_order)
{
    const size_t bytes = 3 * TPV_MIB;
    unsigned char *large = malloc(bytes);
    struct tpv_wire near, far;
    struct tpv_frame frame;
    int pair[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    tpv_wire_open(&near, pair[0]);
    tpv_wire_open(&far, pair[1]);
    for (size_t i = 0; i < bytes; i++)
        large[i] = (unsigned char)(i * 7 + i / 251);
    tpv_wire_put(&near, 1, large, bytes);
    tpv_wire_put(&near, 2, NULL, 0);

    while (!tpv_wire_take(&far, &frame) && !far.broken) {
        tpv_wire_pump(&near);
        tpv_wire_pump(&far);
    }
    ck_assert(frame.type == 1 && frame.bytes == bytes && memcmp(frame.data, large, bytes) == 0);
    ck_assert(tpv_wire_flush(&near, tpv_now() + SECONDS));
    tpv_wire_close(&near);
    ck_assert(tpv_wire_await(&far, &frame, tpv_now() + SECONDS) && frame.type == 2);
    ck_assert(!tpv_wire_await(&far, &frame, tpv_now() + SECONDS) && far.broken);
    tpv_wire_close(&far);
    free(large);
}
END_TEST

static const struct {
    uint64_t token_change;
    int rank;
    bool admitted;
} callers[] = { { 0, 1, true }, { 1, 1, false }, { 0, 2, false }, { 0, -1, false } };

START_TEST(only_the_jobs_own_ranks_are_admitted)
{
    const double deadline = tpv_now() + SECONDS;
    struct tpv_error err;
    struct tpv_hub hub;
    struct tpv_wire wire;
    struct tpv_frame frame;

    ck_assert_int_eq(tpv_hub_open(&hub, 2, TPV_LOOPBACK, deadline, &err), 0);
    tpv_wire_open(&wire, tpv_net_connect(&hub.endpoint, deadline, &err));
    const struct tpv_hello hello = { { hub.endpoint.token[0],
                                       hub.endpoint.token[1] ^ callers[_i].token_change },
                                     .rank = callers[_i].rank };
    tpv_wire_put_json(&wire, TPV_HELLO, tpv_hello_to_json(&hello));
    while (hub.arrived == 0 && !(hub.callers && hub.callers->wire.fd < 0) && tpv_now() < deadline)
        tpv_hub_poll(&hub, 1);
    ck_assert_int_eq(hub.arrived, callers[_i].admitted);
    ck_assert_int_eq(tpv_wire_await(&wire, &frame, deadline), callers[_i].admitted);
    tpv_wire_close(&wire);
    tpv_hub_close(&hub);
}
END_TEST

START_TEST(the_callers_limit_on_open_files_comes_back)
{
    struct rlimit limit;
    struct tpv_error err;
    struct tpv_hub hub;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 300;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    ck_assert_int_eq(tpv_hub_open(&hub, 512, TPV_LOOPBACK, tpv_now() + SECONDS, &err), 0);
    getrlimit(RLIMIT_NOFILE, &limit);
    ck_assert_uint_gt(limit.rlim_cur, 512);
    tpv_hub_close(&hub);
    getrlimit(RLIMIT_NOFILE, &limit);
    ck_assert_uint_eq(limit.rlim_cur, 300);
}
END_TEST

START_TEST(a_system_that_refuses_a_socket_leaves_the_job_untested)
{
    struct rlimit before;
    struct tpv_endpoint endpoint;
    struct tpv_error err;

    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, before.rlim_max });
    const int fd = tpv_net_listen(TPV_LOOPBACK, &endpoint, &err);
    setrlimit(RLIMIT_NOFILE, &before);
    ck_assert_int_eq(fd, -1);
    expect_error(&err, TPV_ID_SYSTEM_LIMIT);
}
END_TEST

/* Each is a member of a result, and what a faulty rank has made of it; NULL for nothing. */
static const char *const damage[][2] = {
    { "wrong", NULL },        { "wrong", "\"1\"" }, { "worng", "1" },
    { "check", "\"other\"" }, { "findings", "{}" },
};

START_TEST(a_malformed_result_is_an_error_and_never_a_zero)
{
    struct tpv_connection conn = { .alive = true };
    struct tpv_hub hub = { 0 };
    struct tpv_result result;

    tpv_result_init(&result, 0, NULL);
    json_t *json = tpv_result_to_json(&result);
    if (damage[_i][1])
        json_object_set_new(json, damage[_i][0], json_loads(damage[_i][1], JSON_DECODE_ANY, NULL));
    else
        json_object_del(json, damage[_i][0]);

    char *text = json_dumps(json, 0);
    tpv_connection_hear(
        &hub, &conn,
        &(struct tpv_frame){ TPV_RESULT, (uint32_t)strlen(text), (unsigned char *)text });
    free(text);
    json_decref(json);
    ck_assert_int_eq(conn.now.state, TPV_RANK_ERROR);
    ck_assert_ptr_null(conn.now.results[0]);
    expect_error(&conn.now.error, TPV_ID_INTERNAL_ERROR);
}
END_TEST

enum { WORLD = 16384, PER_NODE = 8 };
enum seating { BLOCK, CYCLIC, ONE_LEFT_OUT, SCATTERED };

static struct tpv_seat seat_of(enum seating seating, int i)
{
    if (seating == CYCLIC)
        return (struct tpv_seat){ i, i % (WORLD / PER_NODE) };

    const int rank =
        seating == SCATTERED ? i * 7919 % WORLD : i + (seating == ONE_LEFT_OUT && i > 99);
    return (struct tpv_seat){ rank, rank / PER_NODE };
}

START_TEST(seats_survive_packing_and_a_regular_job_takes_few_runs)
{
    static const int32_t most[] = { 1, PER_NODE, 5, WORLD };
    static struct tpv_seat seats[WORLD], unpacked[WORLD];
    static struct tpv_seat_run runs[WORLD];

    for (int i = 0; i < WORLD; i++)
        seats[i] = seat_of((enum seating)_i, i);

    const int32_t count = tpv_seats_pack(seats, WORLD, runs);
    ck_assert_int_le(count, most[_i]);
    tpv_seats_unpack(runs, count, unpacked, WORLD);
    ck_assert_mem_eq(seats, unpacked, sizeof seats);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_callers_limit_on_open_files_comes_back);
    tcase_add_test(tests, a_system_that_refuses_a_socket_leaves_the_job_untested);
    tcase_add_loop_test(tests, a_malformed_result_is_an_error_and_never_a_zero, 0,
                        TPV_COUNT(damage));
    tcase_add_loop_test(tests, seats_survive_packing_and_a_regular_job_takes_few_runs, BLOCK,
                        SCATTERED + 1);
    tcase_add_test(tests, frames_larger_than_the_socket_arrive_whole_and_in_order);
    tcase_add_loop_test(tests, only_the_jobs_own_ranks_are_admitted, 0, TPV_COUNT(callers));
}
