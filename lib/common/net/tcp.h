/* TCP between the job's own processes. Addresses are numeric, so nothing waits for a resolver.
 * Every descriptor is non-blocking and closes on exec. */
#ifndef TPV_NET_TCP_H
#define TPV_NET_TCP_H

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define TPV_LOOPBACK "127.0.0.1"
#define TPV_ADDRESS_TEXT 64

/* Plain data. Callers prove that they belong to the job by repeating the token. */
struct tpv_endpoint {
    char address[TPV_ADDRESS_TEXT];
    uint64_t token[2];
    uint32_t port;
};

/* Listens on that address alone, and fills out. Returns the descriptor, or -1. */
int tpv_net_listen(const char *address, struct tpv_endpoint *out, struct tpv_error *err);

/* -1 with errno set where nobody is waiting. */
int tpv_net_accept(int listener);

/* On failure errno tells a refusal from ETIMEDOUT. */
int tpv_net_connect(const struct tpv_endpoint *to, double deadline, struct tpv_error *err);

/* All of the bytes, or -1 with errno set: ECONNRESET for a closed peer, or ETIMEDOUT. */
int tpv_net_send(int fd, const void *data, size_t bytes, double deadline);
int tpv_net_receive(int fd, void *data, size_t bytes, double deadline);

/* Waits for poll()'s events on one descriptor. -1 with ETIMEDOUT at the deadline. */
int tpv_net_await(int fd, short events, double deadline);

/* Each writes an address of this host into out, which holds TPV_ADDRESS_TEXT, and sends nothing. */
bool tpv_net_address_of_socket(int fd, char *out);
bool tpv_net_address_toward(const char *remote, char *out);
bool tpv_net_address_of_interface(const char *name, char *out);

/* The one call here that asks the resolver, and waits as long as that takes. */
bool tpv_net_resolve(const char *host, char *out);

bool tpv_net_is_loopback(const char *address);

#endif
