/* The custom all-reduce: a transport for 2 to 8 ranks that can map each other's memory. It sums
 * fp32, fp16 and bf16, in fp32 and in rank order, and does nothing else.
 *
 * Calls marked collective are made by all ranks, in the same order, and not during capture. A
 * connection that cannot be made fails in all ranks, with TPV_UNTESTED. A peer that stays away
 * fails tpv_device_wait and every later call; the device remains usable. */
#ifndef TPV_RANK_COMM_PEER_PEER_H
#define TPV_RANK_COMM_PEER_PEER_H

#include "kernels/allreduce.h"
#include "rank/comm/comm.h"

#define TPV_AR_AUTOMATIC TPV_AR_ALGORITHMS
#define TPV_PEER_STAGING_BYTES (8 * TPV_MIB)

extern const struct tpv_transport tpv_transport_peer;

/* Before the connection, and alike in all ranks: its mailboxes and staging are VMM memory. Any
 * failure to allocate that then fails the connection in all ranks. */
void tpv_peer_use_vmm(struct tpv_comm *comm);

/* Collective. Lets peers use a buffer where it lies; any other is copied through staging. The
 * ranks' buffers have one size, and in each call all use the same offset into their own. Returns 1,
 * or 0 where the memory of some rank cannot be shared, which is no error. */
int tpv_peer_register(struct tpv_comm *comm, void *buffer, size_t bytes, struct tpv_error *err);

/* Collective. Registers the buffers of the calls captured since the last time. It comes between the
 * end of a capture and the first replay. */
int tpv_peer_register_captured(struct tpv_comm *comm, struct tpv_error *err);

/* Collective. Ends all registrations, after which the buffers may be freed and the graphs may not
 * be replayed. */
int tpv_peer_unregister_all(struct tpv_comm *comm, struct tpv_error *err);

/* Collective, and the last call before tpv_comm_close. Without it peers may still have this rank's
 * mailboxes mapped, so closing leaves those to the end of the process. */
int tpv_peer_disconnect(struct tpv_comm *comm, struct tpv_error *err);

/* For later calls, and alike in all ranks. Any algorithm takes any size, if need be in pieces. */
void tpv_peer_force(struct tpv_comm *comm, enum tpv_ar_algorithm algorithm);

/* How long a kernel waits for a peer. It gives up a little before the device's deadline anyway. */
void tpv_peer_set_patience(struct tpv_comm *comm, double seconds);

/* What the last call that was not empty launched or captured. */
enum tpv_ar_algorithm tpv_peer_last(const struct tpv_comm *comm);

/* Waits for the device, and reads how often each algorithm's kernel has really run, modulo 2^32. */
int tpv_peer_count_runs(struct tpv_comm *comm, uint32_t runs[TPV_AR_ALGORITHMS],
                        struct tpv_error *err);

/* The largest message for which the table picks one of the push algorithms; 0 if there is none. */
size_t tpv_peer_threshold(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm);

const char *tpv_peer_algorithm_name(enum tpv_ar_algorithm algorithm);

#endif
