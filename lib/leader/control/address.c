#include "leader/control/address.h"

#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static bool is_this_host(const char *node)
{
    const size_t length = strcspn(node, ".");
    struct utsname host;

    return uname(&host) == 0 && strcspn(host.nodename, ".") == length &&
           strncmp(host.nodename, node, length) == 0;
}

int tpv_choose_address(const char *interface, const char *own_node, const char *other_node,
                       char *out, struct tpv_error *err)
{
    char landmark[TPV_ADDRESS_TEXT];

    tpv_text_copy(out, TPV_ADDRESS_TEXT, TPV_LOOPBACK);
    if (!other_node[0])
        return 0;
    if (interface[0]) {
        if (tpv_net_address_of_interface(interface, out))
            return 0;
        return tpv_fail(err, TPV_ID_INTERFACE, "%s has no interface \"%s\" with an address",
                        own_node, interface);
    }

    /* Every node reaches srun, so the way to it is on a network that they share. */
    tpv_text_copy(landmark, sizeof landmark, getenv("SLURM_LAUNCH_NODE_IPADDR"));

    /* An srun on this very node seems to be on loopback where the host's name resolves to that, as
     * Debian has it. Nodes not named after the host are several slurmd on one machine. */
    if ((!landmark[0] || tpv_net_is_loopback(landmark)) &&
        !(is_this_host(own_node) && tpv_net_resolve(other_node, landmark)))
        return 0;
    if (tpv_net_address_toward(landmark, out))
        return 0;
    return tpv_fail(err, TPV_ID_INTERFACE, "%s has no route to %s", own_node, landmark);
}
