/* Loaded into the private cluster's programs. Slurm binds to the address of the host name, and this
 * makes that loopback. It also drops AI_ADDRCONFIG, which rejects IPv4 on a host that has nothing
 * but loopback. */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <sys/utsname.h>

/* The C library's own names for the parameters are reserved. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                struct addrinfo **result)
{
    __typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo relaxed = { 0 };
    struct utsname host;

    if (hints)
        relaxed = *hints;
    relaxed.ai_flags &= ~AI_ADDRCONFIG;
    if (node && uname(&host) == 0 && strcmp(node, host.nodename) == 0)
        node = "127.0.0.1";
    return next(node, service, &relaxed, result);
}
