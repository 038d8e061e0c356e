/* The rates to expect, against figures that others have published of healthy machines. */
#include "common/model/expected.h"

#include "common/catalog/thresholds.h"
#include "common/config/settings.h"
#include "common/model/pairs.h"
#include "tests/support/suite.h"

#define A100 300.0
#define HOPPER 478.0
#define BLACKWELL 956.0

static double share_of(enum tpv_threshold threshold)
{
    static const struct tpv_settings defaults;

    return tpv_threshold(&defaults, threshold) / 100;
}

/* Of nodes with 8 GPUs, or 4 for GB200. docs/tolerances.md names the sources. */
static const struct {
    double nvlink, port_gbit;
    int ports, nodes, mib;
    double measured;
} all_reduces[] = {
    { A100, 0, 0, 1, 8192, 228 },        { HOPPER, 0, 0, 1, 1, 40 },
    { HOPPER, 0, 0, 1, 16, 220 },        { HOPPER, 0, 0, 1, 256, 436 },
    { HOPPER, 0, 0, 1, 16384, 482 },     { HOPPER, 0, 0, 1, 16384, 368 },
    { BLACKWELL, 0, 0, 1, 1, 36 },       { BLACKWELL, 0, 0, 1, 16, 255 },
    { BLACKWELL, 0, 0, 1, 256, 646 },    { BLACKWELL, 0, 0, 1, 1024, 723 },
    { BLACKWELL, 0, 0, 1, 16384, 682 },  { BLACKWELL, 400, 8, 4, 1, 5.4 },
    { BLACKWELL, 400, 8, 4, 16, 64 },    { BLACKWELL, 400, 8, 4, 256, 229 },
    { BLACKWELL, 400, 8, 4, 1024, 362 }, { BLACKWELL, 400, 8, 4, 16384, 382 },
    { HOPPER, 400, 8, 2, 8192, 250 },    { BLACKWELL, 400, 4, 2, 8192, 160 },
    { A100, 200, 8, 2, 8192, 192 },
};

START_TEST(healthy_all_reduces_pass_and_are_near_the_curve)
{
    const typeof(*all_reduces) *row = &all_reduces[_i];
    const double ranks = row->nodes * (row->ports ? row->ports : 8);
    const double network = row->ports * tpv_expected_of_port(row->port_gbit, 0);
    const double peak = TPV_MIN(TPV_NVLINK_SHARE * row->nvlink, row->ports ? network : 1e9);
    const double expected =
        tpv_expected_busbw(peak, row->nodes, 2 * (ranks - 1) / ranks * row->mib * (double)TPV_MIB);

    ck_assert_double_gt(row->measured, 1.3 * share_of(TPV_THRESHOLD_BUS_BANDWIDTH) * expected);
    ck_assert_double_lt(row->measured, 1.35 * expected);
}
END_TEST

START_TEST(healthy_adapters_pass_and_half_their_rate_does_not)
{
    static const double rows[][3] = {
        { 200, 32, 180 }, { 400, 64, 380 }, { 400, 64, 360 }, { 200, 32, 194 }
    };
    const double port = rows[_i][0], pcie = rows[_i][1], measured = rows[_i][2];
    const double floor = share_of(TPV_THRESHOLD_RDMA) *
                         tpv_expected_write(tpv_expected_of_port(port, pcie), 12 * TPV_MIB);

    ck_assert_double_gt(tpv_expected_write(measured / 8, 12 * TPV_MIB), floor);
    ck_assert_double_lt(port / 8 / 2, floor);
}
END_TEST

START_TEST(the_margin_of_a_round_trip_hides_no_halved_port)
{
    const double bytes = 2.0 * (double)tpv_pair_bytes(TPV_QUICK, false, true);

    ck_assert_double_gt(bytes / 50e9 - bytes / 100e9, 2 * tpv_pair_margin(false));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, healthy_all_reduces_pass_and_are_near_the_curve, 0,
                        TPV_COUNT(all_reduces));
    tcase_add_loop_test(tests, healthy_adapters_pass_and_half_their_rate_does_not, 0, 4);
    tcase_add_test(tests, the_margin_of_a_round_trip_hides_no_halved_port);
}
