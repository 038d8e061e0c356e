/* NCCL as a whole process has it. Its communicators are tpv_transport_nccl. */
#ifndef TPV_RANK_COMM_NCCL_SETUP_H
#define TPV_RANK_COMM_NCCL_SETUP_H

#include "rank/vendor/nccl_library.h"

/* NCCL reads its settings from the environment once, so both of these come before its first
 * communicator, while the process has no other thread. */

/* Makes its communicators blocking, and has its log go to that descriptor. With verbose, the log
 * also holds what the user has asked for. */
void tpv_nccl_take_over(int log, bool verbose);

/* NCCL refuses two ranks on one GPU, unless each seems to be on a host of its own. */
void tpv_nccl_share_gpu(int job_rank, bool one_host);

#endif
