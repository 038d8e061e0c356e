#include "rank/device/loan.h"

#include "common/base/clock.h"
#include "common/base/local_socket.h"
#include "common/base/random.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* It ends when the listener is shut down. */
static void *serve(void *arg)
{
    const struct tpv_loan *loan = arg;
    struct pollfd listener = { loan->listener, POLLIN };

    while (poll(&listener, 1, -1) < 0 || !(listener.revents & (POLLHUP | POLLNVAL))) {
        const int caller = accept4(loan->listener, NULL, NULL, SOCK_CLOEXEC);

        if (caller < 0)
            continue;
        if (tpv_peer_of_own_user(caller))
            tpv_fds_send(caller, &(struct tpv_fds){ { loan->fd }, 1 });
        close(caller);
    }
    return NULL;
}

int tpv_loan_open(struct tpv_loan *loan, int fd, struct tpv_error *err)
{
    uint64_t number = 0;
    int rc = tpv_random(&number, sizeof number, err);

    *loan = (struct tpv_loan){ fd, -1 };
    snprintf(loan->name, sizeof loan->name, "tpv-loan-%" PRIx64, number);
    if (rc == 0 && (loan->listener = tpv_local_listen(loan->name)) < 0)
        rc = tpv_fail(err, TPV_ID_SYSTEM_LIMIT, "cannot open a local socket: %s", strerror(errno));
    if (rc == 0 && pthread_create(&loan->server, NULL, serve, loan) != 0) {
        rc = tpv_fail(err, TPV_ID_SYSTEM_LIMIT, "cannot start a thread");
        close(loan->listener);
    }
    if (rc < 0)
        close(fd);
    return rc;
}

void tpv_loan_close(struct tpv_loan *loan)
{
    shutdown(loan->listener, SHUT_RDWR);
    pthread_join(loan->server, NULL);
    close(loan->listener);
    close(loan->fd);
}

int tpv_loan_borrow(const char *name, double deadline, struct tpv_error *err)
{
    struct pollfd lender = { tpv_local_call(name), POLLIN };
    struct tpv_fds fds = { .count = 0 };

    if (lender.fd < 0)
        return tpv_fail(err, TPV_ID_PEER_MAPPING, "its local socket cannot be reached");
    while (poll(&lender, 1, tpv_poll_ms(deadline)) <= 0 && tpv_now() < deadline)
        continue;
    tpv_fds_receive(lender.fd, &fds);
    close(lender.fd);
    return fds.count == 1 ? fds.at[0] : tpv_fail(err, TPV_ID_PEER_MAPPING, "it sent no descriptor");
}
