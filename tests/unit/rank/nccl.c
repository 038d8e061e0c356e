/* What NCCL's errors mean, in the words of its releases 2.18 to 2.30. */
#include "rank/vendor/nccl.h"
#include "tests/support/suite.h"

#include <string.h>

static const struct {
    const char *words;
    enum tpv_verdict verdict;
} errors[] = {
    { "Cuda failure 2 'out of memory'", TPV_UNTESTED },
    { "Failed to CUDA calloc async 608 bytes", TPV_UNTESTED },
    { "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", TPV_SETUP },
    { "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)", TPV_SETUP },
    { "Error : no algorithm/protocol available", TPV_SETUP },
    { "No algorithm/protocol available for function AllGather", TPV_SETUP },
    { "Cuda failure 'no kernel image is available for execution on the device'", TPV_SETUP },
    { "NET/IB : Got completion from peer with error 12", TPV_FAIL },
    { "Cuda failure 'unspecified launch failure'", TPV_FAIL },
};

static const char *last_words;

static const char *last_error(ncclComm_t comm)
{
    (void)comm;
    return last_words;
}

static const char *error_string(ncclResult_t result)
{
    (void)result;
    return "an error";
}

START_TEST(only_errors_of_unknown_cause_are_left_to_retests)
{
    struct tpv_error err;

    tpv_nccl.GetLastError = last_error;
    tpv_nccl.GetErrorString = error_string;
    last_words = errors[_i].words;
    ck_assert_int_eq(tpv_nccl_result("ncclGroupEnd", ncclSystemError, &err), -1);
    ck_assert_int_eq(err.verdict, errors[_i].verdict);
    ck_assert_ptr_nonnull(strstr(err.message, last_words));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_errors_of_unknown_cause_are_left_to_retests, 0,
                        TPV_COUNT(errors));
}
