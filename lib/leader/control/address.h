#ifndef TPV_CONTROL_ADDRESS_H
#define TPV_CONTROL_ADDRESS_H

#include "common/net/tcp.h"

/* The one address that the leader listens on, which is loopback where that will do. other_node is
 * any other node of the step, or "". */
int tpv_choose_address(const char *interface, const char *own_node, const char *other_node,
                       char *out, struct tpv_error *err);

#endif
