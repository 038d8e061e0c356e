/* NCCL waits for minutes on an interface that other nodes cannot reach, and does not say which.
 * Here the first rank of each node listens where NCCL would, and a few others call it. */
#include "common/base/clock.h"
#include "common/base/round_robin.h"
#include "common/base/text.h"
#include "common/net/tcp.h"
#include "rank/checks/check.h"
#include "rank/checks/network/layout.h"
#include "rank/checks/network/pick.h"
#include "rank/vendor/nccl_library.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Each node gets at least two callers if there are as many, so one broken link condemns none. */
#define ROUNDS 3

#define LONGEST_CALL_SECONDS 3.5
#define CALL_SHARE_OF_TIMEOUT 0.08

struct post {
    char node[TPV_MAX_NAME], interface[32];
    struct tpv_endpoint endpoint; /* port 0: not listening */
};

struct reach_test {
    struct tpv_run *run;
    struct tpv_result *res;
    char wanted[128]; /* NCCL_SOCKET_IFNAME */
    struct post mine;
    int listener;
    int answered, missed;
    struct post missed_by;
    int why; /* that caller's errno */
};

static void spell(const struct ifaddrs *interface, struct post *post)
{
    const bool v4 = interface->ifa_addr->sa_family == AF_INET;

    tpv_text_copy(post->interface, sizeof post->interface, interface->ifa_name);
    getnameinfo(interface->ifa_addr, v4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6),
                post->endpoint.address, sizeof post->endpoint.address, NULL, 0, NI_NUMERICHOST);
}

/* False where NCCL would find no interface at all. */
static bool pick(struct reach_test *p)
{
    const struct tpv_nccl_settings nccl = p->run->nccl;
    struct tpv_nccl_identity library = { .release = INT_MAX };
    struct ifaddrs *all = NULL;
    struct tpv_error reported_already;
    bool found = true;

    if (p->run->transport->picks_interface)
        tpv_nccl_load("", &library, &reported_already);
    tpv_text_copy(p->wanted, sizeof p->wanted, tpv_nccl_value(nccl, "NCCL_SOCKET_IFNAME"));
    if ((p->wanted[0] || p->run->transport->picks_interface) && getifaddrs(&all) == 0) {
        const struct ifaddrs *picked =
            tpv_pick_interface(all, tpv_nccl_value(nccl, "NCCL_SOCKET_IFNAME"),
                               tpv_nccl_value(nccl, "NCCL_SOCKET_FAMILY"), library.release);

        found = picked != NULL;
        if (picked)
            spell(picked, &p->mine);
        freeifaddrs(all);
    }
    return found;
}

static bool is_one_host(const struct tpv_run *run)
{
    return !run->address || tpv_net_is_loopback(run->address);
}

static void start_listening(struct reach_test *p)
{
    char address[TPV_ADDRESS_TEXT];
    struct tpv_error err;

    if (is_one_host(p->run) || !p->mine.interface[0]) {
        tpv_text_copy(p->mine.interface, sizeof p->mine.interface, "the job's interface");
        tpv_text_copy(address, sizeof address, p->run->address ? p->run->address : TPV_LOOPBACK);
    } else {
        tpv_text_copy(address, sizeof address, p->mine.endpoint.address);
    }
    if (strchr(address, '%')) {
        tpv_result_note(p->res, "a link-local address cannot be tested");
        return;
    }
    p->listener = tpv_net_listen(address, &p->mine.endpoint, &err);
    if (p->listener < 0)
        tpv_result_note(p->res, "%s", err.message);
}

static double call_deadline(const struct tpv_run *run)
{
    return tpv_now() +
           TPV_MIN(CALL_SHARE_OF_TIMEOUT * run->settings->timeout, LONGEST_CALL_SECONDS);
}

/* Returns 0, or errno. The kernel completes a connection before anyone accepts it. */
static int call(const struct reach_test *p, const struct tpv_endpoint *to)
{
    struct tpv_error err;

    if (!to->port)
        return 0;

    /* Such an address would lead to this node, and not to the other. */
    if (!is_one_host(p->run) &&
        (tpv_net_is_loopback(to->address) || strcmp(to->address, p->mine.endpoint.address) == 0))
        return EHOSTUNREACH;

    const int fd = tpv_net_connect(to, call_deadline(p->run), &err);
    if (fd < 0)
        return errno;
    close(fd);
    return 0;
}

static int meet(struct reach_test *p, int peer, struct tpv_error *err)
{
    const struct tpv_run *run = p->run;
    const int members[] = { TPV_MIN(run->rank, peer), TPV_MAX(run->rank, peer) };
    const int other = run->rank < peer;
    struct post posts[2] = { 0 };
    struct tpv_team pair;
    int results[2] = { 0 };

    if (tpv_team_subset(&pair, &run->team, members, 2, err) < 0)
        return -1;

    int rc = tpv_team_gather(&pair, &p->mine, posts, sizeof p->mine, err);
    if (rc == 0) {
        const int result = call(p, &posts[other].endpoint);

        rc = tpv_team_gather(&pair, &result, results, sizeof result, err);
    }
    tpv_team_close(&pair);
    if (rc < 0 || p->listener < 0)
        return rc;
    p->res->cases++;
    p->answered += !results[other];
    if (results[other] && !p->missed++) {
        p->missed_by = posts[other];
        p->why = results[other];
    }
    return 0;
}

static int meet_nodes(struct reach_test *p, const struct tpv_layout *layout, struct tpv_error *err)
{
    int rc = 0;

    start_listening(p);
    for (int round = 0; round < TPV_MIN(ROUNDS, tpv_tournament_rounds(layout->nodes)); round++) {
        const int node = tpv_tournament_partner(layout->nodes, round, layout->node);

        if (rc == 0 && node >= 0)
            rc = meet(p, tpv_layout_rank(layout, node, 0), err);
    }
    if (p->listener >= 0)
        close(p->listener);
    return rc;
}

static void report_unreachable(const struct reach_test *p)
{
    const bool by_prefix =
        p->wanted[0] && !strchr("=^", p->wanted[0]) && !strstr(p->wanted, p->mine.interface);
    char reason[200] = "";

    if (p->wanted[0])
        snprintf(reason, sizeof reason, ", which NCCL_SOCKET_IFNAME=%s matches%s", p->wanted,
                 by_prefix ? " as a prefix" : "");
    tpv_result_add(p->res, TPV_FINDING(TPV_ID_NCCL_INTERFACE, .scope = TPV_SCOPE_NODE),
                   "NCCL would use %s (%s)%s, but %s, which would use %s (%s), cannot reach "
                   "it: %s",
                   p->mine.interface, p->mine.endpoint.address, reason, p->missed_by.node,
                   p->missed_by.interface, p->missed_by.endpoint.address, strerror(p->why));
}

/* Returns 1 where NCCL cannot work on this node. */
static int examine_node(struct reach_test *p, const struct tpv_layout *layout,
                        struct tpv_error *err)
{
    const bool found = pick(p);

    p->res->cases = p->wanted[0] || p->mine.interface[0];
    if (!found) {
        tpv_result_add(p->res, TPV_FINDING(TPV_ID_NCCL_INTERFACE, .scope = TPV_SCOPE_NODE),
                       "no interface that is up and has an address fits NCCL_SOCKET_IFNAME=%s",
                       p->wanted);
    } else if (p->mine.interface[0]) {
        tpv_result_note(p->res, "NCCL would use %s", p->mine.interface);
    }
    if (layout->nodes == 1)
        tpv_result_note(p->res, "there is no other node to reach");
    else if (meet_nodes(p, layout, err) < 0)
        return -1;

    /* Where some reach it, a link is at fault, and the diagnosis of the collectives names it. */
    if (p->missed && p->answered)
        tpv_result_note(p->res, "%s cannot reach %s", p->missed_by.node, p->mine.node);
    else if (p->missed)
        report_unreachable(p);
    return !found || (p->missed && !p->answered);
}

static int run(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct reach_test p = { run, res, .listener = -1 };
    struct tpv_layout layout;

    tpv_text_copy(p.mine.node, sizeof p.mine.node, run->node);
    if (tpv_layout_open(&layout, &run->team, err) < 0)
        return -1;

    int unusable = layout.place == 0 ? examine_node(&p, &layout, err) : 0;
    tpv_layout_close(&layout);
    if (unusable >= 0)
        unusable = tpv_team_any(&run->team, unusable, err);
    if (unusable > 0)
        return tpv_fail(err, TPV_ID_NCCL_INTERFACE, "NCCL has no usable interface on some nodes");
    return unusable;
}

const struct tpv_check tpv_check_interfaces = { .run = run };
