#include "common/handoff/container.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(TPV_MAX_CHILD_FDS * sizeof(int))];
};

bool tpv_order_send(int connection, const struct tpv_order_fds *order)
{
    const size_t bytes = (size_t)order->count * sizeof(int);
    union control control = { .bytes = { 0 } };
    const struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
                                    .msg_iovlen = 1,
                                    .msg_control = &control,
                                    .msg_controllen = CMSG_SPACE(bytes) };

    control.header.cmsg_len = CMSG_LEN(bytes);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), order->at, bytes);
    return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

bool tpv_order_receive(int connection, struct tpv_order_fds *order)
{
    union control control;
    char byte;
    struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control };

    order->count = 0;
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) != 1 ||
        !CMSG_FIRSTHDR(&message) || control.header.cmsg_type != SCM_RIGHTS)
        return false;
    order->count = (int)((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
    memcpy(order->at, CMSG_DATA(&control.header), (size_t)order->count * sizeof(int));
    return order->count > TPV_ORDER_LIBC;
}

struct sockaddr_un tpv_offer_address(const char *key, const char *node)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tpv-offer-%s-%s", key, node);
    return address;
}

pid_t tpv_peer_of_own_user(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return 0;
    return peer.pid ? peer.pid : 1; /* one outside this namespace has no number */
}
