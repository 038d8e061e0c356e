#include "rank/checks/network/pick.h"

#include "common/base/util.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

/* A list holds prefixes, or after a leading '=' whole names. A '^' in front of that negates it. */
static bool matches(const char *name, const char *list)
{
    const bool negated = *list == '^', exact = list[negated] == '=';
    bool found = false;

    for (list += negated + exact; *list; list += strspn(list, ",")) {
        const size_t length = strcspn(list, ",:");

        found |= length && strncmp(name, list, length) == 0 && (!exact || !name[length]);
        list += strcspn(list, ",");
    }
    return found != negated;
}

/* From this release NCCL passes over interfaces that are not running, and takes virbr last. */
#define CHOOSY_RELEASE 22800

static bool is_usable(const struct ifaddrs *one, const char *family, bool choosy)
{
    if (!one->ifa_addr || (choosy && !(one->ifa_flags & IFF_RUNNING)))
        return false;
    if (one->ifa_addr->sa_family == AF_INET)
        return strcmp(family, "AF_INET6") != 0;
    return one->ifa_addr->sa_family == AF_INET6 && strcmp(family, "AF_INET") != 0 &&
           !IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)(void *)one->ifa_addr)->sin6_addr);
}

static const struct ifaddrs *first_match(const struct ifaddrs *all, const char *list,
                                         const char *family, bool choosy)
{
    while (all && !(is_usable(all, family, choosy) && matches(all->ifa_name, list)))
        all = all->ifa_next;
    return all;
}

const struct ifaddrs *tpv_pick_interface(const struct ifaddrs *all, const char *wanted,
                                         const char *family, int release)
{
    const bool choosy = release >= CHOOSY_RELEASE;
    const char *const defaults[] = { "ib", choosy ? "^docker,lo,virbr" : "^docker,lo", "docker",
                                     "lo", "virbr" };
    const struct ifaddrs *found = NULL;

    /* NCCL ignores a value of one letter. */
    if (strlen(wanted) > 1)
        return first_match(all, wanted, family, choosy);
    for (size_t i = 0; !found && i < TPV_COUNT(defaults); i++)
        found = first_match(all, defaults[i], family, choosy);
    return found;
}
