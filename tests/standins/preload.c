/* Preloaded, it disturbs the rank DISTURBED_RANK as that opens a communicator on the host back end.
 *
 *   DISTURB_SIGNAL   it gets this signal, as from the out-of-memory killer
 *   DISTURB_SECONDS  it takes this long, as with a slow name service */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int listen(int fd, int n)
{
    const char *rank = getenv("DISTURBED_RANK"), *number = getenv("DISTURB_SIGNAL"),
               *seconds = getenv("DISTURB_SECONDS");
    const char *const prefix = "tpv-rank-", *own = program_invocation_name;
    int (*real)(int, int) = dlsym(RTLD_NEXT, "listen");

    if (rank && strncmp(own, prefix, strlen(prefix)) == 0 &&
        strcmp(own + strlen(prefix), rank) == 0) {
        if (number)
            kill(getpid(), (int)strtol(number, NULL, 10));
        if (seconds)
            usleep((useconds_t)(strtod(seconds, NULL) * 1e6));
    }
    return real(fd, n);
}
