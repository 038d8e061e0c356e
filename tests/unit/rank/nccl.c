/* What NCCL's errors mean, in the words of its releases 2.18 to 2.32. */
#include "rank/vendor/nccl.h"
#include "rank/vendor/nccl_library.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

static const struct {
    const char *words;
    enum tpv_verdict verdict;
    enum tpv_id id;
} errors[] = {
    { "Cuda failure 2 'out of memory'", TPV_UNTESTED, TPV_ID_GPU_MEMORY_SHORT },
    { "Failed to CUDA calloc async 608 bytes", TPV_UNTESTED, TPV_ID_GPU_MEMORY_SHORT },
    { "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory", TPV_SETUP,
      TPV_ID_NCCL_LOCKED_MEMORY },
    { "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)", TPV_SETUP,
      TPV_ID_NCCL_SHARED_MEMORY },
    { "Error : no algorithm/protocol available", TPV_SETUP, TPV_ID_NCCL_ALGORITHM },
    { "No algorithm/protocol available for function AllGather", TPV_SETUP, TPV_ID_NCCL_ALGORITHM },
    { "Cuda failure 'no kernel image is available for execution on the device'", TPV_SETUP,
      TPV_ID_NCCL_BUILD },
    { "Failed to CUDA host alloc 4096 bytes", TPV_UNTESTED, TPV_ID_HOST_MEMORY },
    { "Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000", TPV_SETUP,
      TPV_ID_DUPLICATE_GPU },
    { "Bootstrap : no socket interface found", TPV_SETUP, TPV_ID_NCCL_INTERFACE },
    { "No algorithm/protocol nor symKernelId available for function AllReduce", TPV_SETUP,
      TPV_ID_NCCL_ALGORITHM },
    { "Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI_RANK_GPU_ENABLE=1",
      TPV_SETUP, TPV_ID_DUPLICATE_GPU },
    { "P2P is disabled between NVLINK connected GPUs 1 and 0. This should not be", TPV_SETUP,
      TPV_ID_NCCL_PEER_REFUSED },
    { "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2 : CUDA error 2 'out of "
      "memory'",
      TPV_SETUP, TPV_ID_NVLS },
    { "MNNVL (cliqueSize 8) is available but not supported on this system. Check the IMEX "
      "configuration.",
      TPV_SETUP, TPV_ID_IMEX },
    { "NET/IB : Got completion from peer 192.0.2.1<1> with error 12, opcode 0", TPV_FAIL,
      TPV_ID_DEAD_PATH },
    { "NET/IB: Got completion from peer 192.0.2.1<1> with status=12 opcode=0", TPV_FAIL,
      TPV_ID_DEAD_PATH },
    { "NET/IB: Got completion from peer 192.0.2.1<1> with status=IBV_WC_RETRY_EXC_ERR(12)",
      TPV_FAIL, TPV_ID_DEAD_PATH },
    { "NET/IB: Got completion from peer 192.0.2.1<1> with status=4 opcode=0", TPV_FAIL,
      TPV_ID_ERROR },
    { "Cuda failure 'unspecified launch failure'", TPV_FAIL, TPV_ID_ERROR },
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
    expect_error(&err, errors[_i].id);
}
END_TEST

START_TEST(verbs_that_cannot_pin_memory_under_a_limit_get_the_whole_remedy)
{
    struct tpv_error err;

    ck_assert_int_eq(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 65536, 65536 }), 0);
    tpv_nccl.GetLastError = last_error;
    last_words = _i ? "Call to ibv_create_cq failed"
                    : "Call to ibv_reg_mr failed with error Cannot allocate memory";
    tpv_nccl_result("ncclGroupEnd", ncclSystemError, &err);
    expect_error(&err, TPV_ID_NCCL_LOCKED_MEMORY);
    ck_assert_ptr_nonnull(strstr(err.remedy, "PropagateResourceLimitsExcept=MEMLOCK"));
}
END_TEST

/* What the log held when a communicator was last made, and what it has gained since. */
static const struct {
    const char *before, *since, *quoted;
    enum tpv_id id;
} histories[] = {
    { "shm.cc:1 NCCL WARN cannot map /dev/shm/a", "a.cc:1 NCCL WARN it broke", "it broke",
      TPV_ID_ERROR },
    { "shm.cc:1 NCCL WARN cannot map /dev/shm/a", "NCCL INFO a.cc:1 -> 2", "an error",
      TPV_ID_ERROR },
    { "", "a.cc:1 NCCL WARN Too many open files\nn1 b.cc:1 NCCL WARN Connection closed",
      "open files", TPV_ID_OPEN_FILES },
    { "", "transport/nvls.cc:157 NCCL WARN Cuda failure 1 'invalid argument'", "invalid argument",
      TPV_ID_NVLS },
};

START_TEST(only_warnings_since_the_last_good_start_explain_an_error)
{
    const int log = memfd_create("log", 0);
    struct tpv_error err;

    tpv_nccl.GetLastError = last_error;
    tpv_nccl.GetErrorString = error_string;
    last_words = "cannot map /dev/shm/a";
    tpv_nccl_errors_watch(log);
    dprintf(log, "n1 %s\n", histories[_i].before);
    tpv_nccl_errors_forget();
    dprintf(log, "n1 %s\n", histories[_i].since);
    tpv_nccl_result("ncclGroupEnd", ncclSystemError, &err);
    expect_error(&err, histories[_i].id);
    ck_assert_ptr_nonnull(strstr(err.message, histories[_i].quoted));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_warnings_since_the_last_good_start_explain_an_error, 0,
                        TPV_COUNT(histories));
    tcase_add_loop_test(tests, verbs_that_cannot_pin_memory_under_a_limit_get_the_whole_remedy, 0,
                        2);
    tcase_add_loop_test(tests, only_errors_of_unknown_cause_are_left_to_retests, 0,
                        TPV_COUNT(errors));
}
