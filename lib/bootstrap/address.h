#ifndef TPV_BOOTSTRAP_ADDRESS_H
#define TPV_BOOTSTRAP_ADDRESS_H

#include "bootstrap/net.h"

/* The one address that the leader listens on, which is loopback where that will do. other_node is
 * any other node of the step, or "". */
int tpv_choose_address(const char *interface, const char *own_node, const char *other_node,
                       char *out, struct tpv_error *err);

#endif
