/* Ranks inside a container. The agents stay on the host. One tpv-enter on each node runs inside,
 * and starts the ranks for them. All that it needs comes as open files, so that the image needs
 * nothing of ours and nothing is mounted.
 *
 * It greets each connection with an int. A connection may then carry one order, which is answered
 * with an int for each status that waitpid gives. Ending the connection kills the rank. tpv-enter
 * exits once no connection is left. */
#ifndef TPV_HANDOFF_CONTAINER_H
#define TPV_HANDOFF_CONTAINER_H

#include "common/base/local_socket.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define TPV_ENTER_PROGRAM "tpv-enter"

/* Its first argument. */
#define TPV_ENTER_SERVE "serve" /* it has been started inside */
#define TPV_ENTER_JOIN "join"   /* it first joins the container of a held task of the user's */

/* What it starts with for both. */
#define TPV_ENTER_SELF_FD 3
#define TPV_ENTER_SELF_PATH "/proc/self/fd/3"
#define TPV_ENTER_LISTENER_FD 4

/* Set, it has tpv-enter hold a task of the user's, and then become their program: "TASKS SOCKET
 * OFFER NAME". TASKS and SOCKET are for tpv_hold_task. OFFER is a socket to be named
 * tpv_offer_address, or -1. NAME replaces the first argument; if it is empty, that is dropped. */
#define TPV_ENV_ENTER_HOLD "SLURM_TP_VALIDATE_ENTER"

/* How long the plugin waits for a container, whose image may have to be fetched. */
#define TPV_CONTAINER_SECONDS 1800.0

/* An order is these descriptors, and then the other libraries of the host's glibc. */
enum tpv_order_fd {
    TPV_ORDER_SOCKET, /* the first three are the rank's own, as in common/net/messages.h */
    TPV_ORDER_PAGE,
    TPV_ORDER_LOG,
    TPV_ORDER_OUTPUT,
    TPV_ORDER_CHANGES, /* variables, each ended by '\0'; one that begins with '?' is a default */
    TPV_ORDER_RANK,
    TPV_ORDER_JANSSON,
    TPV_ORDER_LOADER,
    TPV_ORDER_LIBC,
};

/* Whoever connects there learns from the kernel which process stands in the user's container. */
static inline struct sockaddr_un tpv_offer_address(const char *key, const char *node)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tpv-offer-%s-%s", key, node);
    return address;
}

#endif
