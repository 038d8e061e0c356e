/* The rules for RDMA ports. Many nodes have ports without a cable, so a port that is down is a
 * fault only where the site or the job has named it, and suspect only where it once had a link. */
#include "rank/health/ports.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char start_manager[] = "Start the subnet manager, and read its log.";
static const char check_or_declare[] = "Check the cable, the optics and the switch port. If it is "
                                       "meant so, list the ports that count in expect-ports.";

/* An item of a list such as "mlx5_0:400,mlx5_1:400" or "mlx5_0:1,mlx5". */
struct item {
    char name[64];
    double number; /* 0 if there is none */
};

static bool next_item(const char **list, struct item *item)
{
    const char *text = *list + strspn(*list, ",");
    const size_t length = strcspn(text, ":,");

    snprintf(item->name, sizeof item->name, "%.*s", (int)TPV_MIN(length, sizeof item->name), text);
    item->number = text[length] == ':' ? strtod(text + length + 1, NULL) : 0;
    *list = text + strcspn(text, ",");
    return *text != '\0';
}

static bool on_nccl_list(const char *list, const struct tpv_port *port, bool exact)
{
    struct item item;

    while (next_item(&list, &item))
        if (strncmp(item.name, port->device, exact ? sizeof item.name : strlen(item.name)) == 0 &&
            (item.number == 0 || item.number == port->number))
            return true;
    return false;
}

bool tpv_port_selected(const struct tpv_port_use *use, const struct tpv_port *port)
{
    const bool excludes = *use->selected == '^';
    const char *list = use->selected + excludes;
    const bool exact = *list == '=';

    return !list[exact] || on_nccl_list(list + exact, port, exact) != excludes;
}

static bool named_by_job(const struct tpv_port_use *use, const struct tpv_port *port)
{
    return use->rdma && *use->selected != '^' &&
           on_nccl_list(use->selected + (*use->selected == '='), port, true);
}

static bool declared(const struct tpv_port_use *use, const struct tpv_port *port)
{
    struct item item;

    for (const char *list = use->declared; next_item(&list, &item);)
        if (strcmp(item.name, port->device) == 0)
            return true;
    return false;
}

/* A name stands for its adapter's best port, since the second of two often has no cable. */
static const struct tpv_port *best_port(const struct tpv_ports *now, const char *device)
{
    const struct tpv_port *best = NULL;

    for (const struct tpv_port *p = now->ports; p < now->ports + now->count; p++)
        if (strcmp(p->device, device) == 0 &&
            (!best || p->state > best->state || (p->state == best->state && p->gbps > best->gbps)))
            best = p;
    return best;
}

static bool awaits_manager(const struct tpv_port *port)
{
    return port->state == TPV_PORT_INIT || port->state == TPV_PORT_ARMED;
}

static void find_unmanaged(struct tpv_judge *judge, const struct tpv_port *port,
                           enum tpv_verdict verdict)
{
    tpv_judge_find(judge,
                   TPV_FINDING(TPV_ID_IB_PORT, .verdict = verdict, .remedy = start_manager,
                               .adapters = TPV_ONE_NAME(port->device)),
                   "%s port %u has a link, but no subnet manager has activated it", port->device,
                   port->number);
}

static void judge_relied_on(struct tpv_judge *judge, const struct tpv_port *port, double gbps)
{
    if (awaits_manager(port))
        find_unmanaged(judge, port, TPV_SETUP);
    else if (port->state == TPV_PORT_DOWN)
        tpv_judge_find(judge, TPV_FINDING(TPV_ID_IB_PORT, .adapters = TPV_ONE_NAME(port->device)),
                       "%s port %u is down (%s)", port->device, port->number, port->physical);
    else if (port->state < TPV_PORT_DOWN)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_IB_PORT, .verdict = TPV_UNTESTED,
                                   .remedy = "See what ibstat says.",
                                   .adapters = TPV_ONE_NAME(port->device)),
                       "the state of %s port %u cannot be read", port->device, port->number);
    else if (port->gbps > 0 && port->gbps < gbps)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_IB_PORT, .adapters = TPV_ONE_NAME(port->device),
                                   .evidence = { TPV_FIGURE("rate_gbit_per_second", port->gbps),
                                                 TPV_FIGURE("expected_gbit_per_second", gbps) }),
                       "%s port %u runs at %g Gb/s, but the site expects %g", port->device,
                       port->number, port->gbps, gbps);
}

static void judge_declared(struct tpv_judge *judge, const char *declared_ports,
                           const struct tpv_ports *now)
{
    int present = 0, expected = 0;
    struct item item;

    for (const char *list = declared_ports; next_item(&list, &item); expected++)
        present += best_port(now, item.name) != NULL;
    if (expected > 0)
        tpv_result_note(judge->res, "the site expects %d port%s", expected,
                        expected == 1 ? "" : "s");

    /* A mistyped name, a renamed adapter or a driver not loaded must not drain every node. */
    const bool lost = present > 0 && now->count < expected;
    for (const char *list = declared_ports; next_item(&list, &item);) {
        const struct tpv_port *port = best_port(now, item.name);

        if (port)
            judge_relied_on(judge, port, item.number);
        else
            tpv_judge_find(
                judge,
                TPV_FINDING(
                    TPV_ID_IB_PORT, .verdict = lost ? TPV_HARDWARE : TPV_SETUP,
                    .remedy =
                        "Compare expect-ports with ibstat -l. If an adapter is gone, check its "
                        "driver and its seating.",
                    .adapters = TPV_ONE_NAME(item.name)),
                "the site expects the adapter %s, which the node lacks", item.name);
    }
}

bool tpv_ports_usable(const struct tpv_port_use *use, const struct tpv_ports *now)
{
    for (const struct tpv_port *p = now->ports; p < now->ports + now->count; p++)
        if (p->state == TPV_PORT_ACTIVE && !p->management && tpv_port_selected(use, p))
            return true;
    return false;
}

bool tpv_port_in_service(const struct tpv_port_use *use, const struct tpv_port *port)
{
    if (*use->declared)
        return declared(use, port) || named_by_job(use, port);
    return !port->management && tpv_port_selected(use, port);
}

static bool are_alike(const struct tpv_port *a, const struct tpv_port *b)
{
    return a != b && a->infiniband == b->infiniband && a->efa == b->efa &&
           a->management == b->management && strcmp(a->board, b->board) == 0;
}

/* Two ports at half the rate are a network of their own, such as the storage's. One is not. */
static void judge_rate(struct tpv_judge *judge, const struct tpv_ports *now,
                       const struct tpv_port *port)
{
    int faster = 0, as_slow = 0;
    double best = 0;

    for (const struct tpv_port *p = now->ports; p < now->ports + now->count; p++) {
        if (p->state != TPV_PORT_ACTIVE || !are_alike(p, port))
            continue;
        faster += p->gbps > port->gbps;
        as_slow += p->gbps <= port->gbps;
        best = TPV_MAX(best, p->gbps);
    }

    /* Without the model's name, a slow Ethernet port may be the node's way to its management. */
    const bool comparable = port->infiniband || *port->board;
    if (port->gbps > 0 &&
        ((faster >= 2 && as_slow == 0 && (comparable || 2 * port->gbps >= best)) ||
         (comparable && 8 * port->gbps <= best)))
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_IB_PORT, .verdict = TPV_WARN, .remedy = check_or_declare,
                                   .adapters = TPV_ONE_NAME(port->device),
                                   .evidence = { TPV_FIGURE("rate_gbit_per_second", port->gbps),
                                                 TPV_FIGURE("expected_gbit_per_second", best) }),
                       "%s port %u runs at %g Gb/s, but other ports of this model run at %g",
                       port->device, port->number, port->gbps, best);
}

/* A port that never had a cable has counted no loss. An interface counts one change as it starts.
 */
static bool has_lost_its_link(const struct tpv_ports *now, const struct tpv_port *port)
{
    if (port->state != TPV_PORT_DOWN ||
        (port->infiniband && strcmp(port->physical, "Disabled") == 0) ||
        (port->counters[TPV_PORT_LINK_DOWNED].value == 0 &&
         port->counters[TPV_PORT_CARRIER_CHANGES].value < 2))
        return false;
    for (const struct tpv_port *p = now->ports; p < now->ports + now->count; p++)
        if (p->state == TPV_PORT_ACTIVE && are_alike(p, port))
            return true;
    return false;
}

static void find_doubtful(struct tpv_judge *judge, const struct tpv_port *port, const char *what)
{
    tpv_judge_find(judge,
                   TPV_FINDING(TPV_ID_IB_PORT, .verdict = TPV_WARN, .remedy = check_or_declare,
                               .adapters = TPV_ONE_NAME(port->device)),
                   "%s port %u %s", port->device, port->number, what);
}

void tpv_judge_ports(struct tpv_judge *judge, const struct tpv_port_use *use,
                     const struct tpv_ports *now)
{
    tpv_judge_count(judge, TPV_ID_IB_PORT);
    judge_declared(judge, use->declared, now);
    for (const struct tpv_port *p = now->ports; p < now->ports + now->count; p++) {
        const bool serves = p->state == TPV_PORT_ACTIVE && tpv_port_in_service(use, p);

        /* EFA calls its port active whatever happens. */
        if (serves && tpv_known(p->carrier) && !p->carrier.value)
            find_doubtful(judge, p, "is called active, but its interface has no carrier");
        if (declared(use, p))
            continue;
        if (serves)
            judge_rate(judge, now, p);
        if (named_by_job(use, p) && p == best_port(now, p->device))
            judge_relied_on(judge, p, 0);
        else if (awaits_manager(p) && tpv_port_in_service(use, p))
            find_unmanaged(judge, p,
                           use->rdma && !tpv_ports_usable(use, now) ? TPV_SETUP : TPV_WARN);
        else if (tpv_port_in_service(use, p) && has_lost_its_link(now, p))
            find_doubtful(judge, p, "has lost its link, while other ports of this model are up");
        else if (p->state != TPV_PORT_ACTIVE)
            tpv_result_note(judge->res, "%s port %u is not in use", p->device, p->number);
    }
}

static void judge_counter(struct tpv_judge *judge, const struct tpv_port *was,
                          const struct tpv_port *is, int index)
{
    const struct tpv_port_counter *counter = &tpv_port_counters[index];
    const uint64_t growth = tpv_growth(was->counters[index], is->counters[index]);

    if (growth > counter->tolerated)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_IB_COUNTERS,
                        .verdict = index == TPV_PORT_LINK_DOWNED ? TPV_HARDWARE : TPV_WARN,
                        .adapters = TPV_ONE_NAME(is->device),
                        .evidence = { TPV_FIGURE("growth_count", growth) }),
            "%s of %s port %u grew by %" PRIu64 " during the run", counter->name, is->device,
            is->number, growth);
    else if (counter->ceiling && was->counters[index].value == counter->ceiling)
        tpv_judge_find(
            judge,
            TPV_FINDING(TPV_ID_IB_COUNTERS, .verdict = TPV_WARN,
                        .remedy = "Check the cable and the optics, then clear the counters with "
                                  "perfquery -R.",
                        .adapters = TPV_ONE_NAME(is->device),
                        .evidence = { { index == TPV_PORT_LINK_DOWNED ? "link_downed_count"
                                                                      : "ceiling_count",
                                        (double)counter->ceiling } }),
            "%s of %s port %u stands at %" PRIu64 ", where it stops counting", counter->name,
            is->device, is->number, counter->ceiling);
}

static void judge_counters(struct tpv_judge *judge, const struct tpv_port *was,
                           const struct tpv_port *is)
{
    struct tpv_reading any = { 0 };

    for (int i = 0; i < TPV_PORT_COUNTERS; i++) {
        any = tpv_sum(any, was->counters[i]);
        judge_counter(judge, was, is, i);
    }
    tpv_judge_has(judge, TPV_ID_IB_COUNTERS, any);
}

/* When all go at once, somebody has stopped their driver. */
static void find_gone(struct tpv_judge *judge, const struct tpv_ports *now,
                      const struct tpv_port *port)
{
    bool all = true;

    for (int i = 0; i < now->count; i++)
        all &= now->ports[i].gone;
    tpv_judge_find(judge,
                   TPV_FINDING(TPV_ID_IB_PORT, .verdict = all ? TPV_SETUP : TPV_HARDWARE,
                               .remedy = all ? "Load the adapters' driver, and read the kernel log."
                                             : "Read the kernel log, and reseat the adapter.",
                               .adapters = TPV_ONE_NAME(port->device)),
                   "the adapter %s disappeared during the run", port->device);
}

void tpv_judge_port_growth(struct tpv_judge *judge, const struct tpv_port_use *use,
                           const struct tpv_ports *before, const struct tpv_ports *after)
{
    for (int i = 0; i < before->count; i++) {
        const struct tpv_port *was = &before->ports[i], *is = &after->ports[i];

        if (was->state != TPV_PORT_ACTIVE || !tpv_port_in_service(use, was))
            continue;
        if (is->gone)
            find_gone(judge, after, is);
        else if (is->state == TPV_PORT_DOWN)
            tpv_judge_find(judge, TPV_FINDING(TPV_ID_IB_PORT, .adapters = TPV_ONE_NAME(is->device)),
                           "%s port %u went down during the run", is->device, is->number);
        else
            judge_counters(judge, was, is);
    }
}
