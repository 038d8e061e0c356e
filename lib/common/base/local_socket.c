#include "common/base/local_socket.h"

#include "common/base/text.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *name, bool listens)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    tpv_text_copy(address.sun_path + 1, sizeof address.sun_path - 1, name);
    if (listens ? bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                      listen(fd, SOMAXCONN) == 0
                : connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                      tpv_peer_of_own_user(fd))
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int tpv_local_listen(const char *name)
{
    return open_socket(name, true);
}

int tpv_local_call(const char *name)
{
    return open_socket(name, false);
}

pid_t tpv_peer_of_own_user(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return 0;
    return peer.pid ? peer.pid : 1; /* one outside this namespace has no number */
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(TPV_MAX_CHILD_FDS * sizeof(int))];
};

bool tpv_fds_send(int connection, const struct tpv_fds *fds)
{
    const size_t bytes = (size_t)fds->count * sizeof(int);
    union control control = { .bytes = { 0 } };
    const struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
                                    .msg_iovlen = 1,
                                    .msg_control = &control,
                                    .msg_controllen = CMSG_SPACE(bytes) };

    control.header.cmsg_len = CMSG_LEN(bytes);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds->at, bytes);
    return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

void tpv_fds_receive(int connection, struct tpv_fds *fds)
{
    union control control;
    char byte;
    struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control };

    fds->count = 0;
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) != 1 ||
        !CMSG_FIRSTHDR(&message) || control.header.cmsg_type != SCM_RIGHTS)
        return;
    fds->count = (int)((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int));
    memcpy(fds->at, CMSG_DATA(&control.header), (size_t)fds->count * sizeof(int));
}
