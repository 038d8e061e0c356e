/* NCCL as a whole process has it. Its communicators are tpv_transport_nccl. */
#ifndef TPV_RANK_COMM_NCCL_SETUP_H
#define TPV_RANK_COMM_NCCL_SETUP_H

#include "rank/vendor/nccl_library.h"

/* NCCL reads its settings from the environment once, so both of these come before its first
 * communicator, while the process has no other thread. */

/* Makes its communicators blocking, and keeps its log from the job's output and files, unless
 * show_log is set and the user has asked for one. */
void tpv_nccl_take_over(bool show_log);

/* NCCL refuses two ranks on one GPU, unless each seems to be on a host of its own. */
void tpv_nccl_share_gpu(int job_rank, bool one_host);

/* The network that the log says NCCL chose, such as "IB" or "Socket". False if it says none. */
bool tpv_nccl_network(char *out, size_t size);

#endif
