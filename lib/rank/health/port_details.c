/* An RDMA port's settings, which like nodes should have in common. */
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/base/trace.h"
#include "rank/health/ports.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A table has hundreds of entries. Those in use come first, but an address that went leaves a gap.
 */
#define MAX_GIDS 256
#define LONGEST_GAP 8

#define IPV4_PREFIX "0000:0000:0000:0000:0000:ffff:"

enum gid_kind { GID_ABSENT, GID_EMPTY, GID_LINK_LOCAL, GID_IPV6, GID_IPV4 };

bool tpv_port_pci(const char *sysroot, const struct tpv_port *port, char *out, size_t size)
{
    char path[PATH_MAX], real[PATH_MAX];

    *out = '\0';
    snprintf(path, sizeof path, TPV_ADAPTER_FILE "device", sysroot, port->device);
    if (realpath(path, real) && strchr(strrchr(real, '/'), ':'))
        tpv_text_copy(out, size, strrchr(real, '/') + 1);
    else if (tpv_file_text(real, sizeof real, "%s/uevent", path))
        tpv_file_field(real, "PCI_SLOT_NAME=", out, size);
    return *out != '\0';
}

static bool interface_of_gid(const char *sysroot, const struct tpv_port *port, long index,
                             char *out, size_t size)
{
    return tpv_file_text(out, size, TPV_PORT_FILE "gid_attrs/ndevs/%ld", sysroot, port->device,
                         port->number, index) &&
           *out;
}

/* The table comes first, since only it names a bond. */
bool tpv_port_interface(const char *sysroot, const struct tpv_port *port, char *out, size_t size)
{
    char folder[PATH_MAX];
    glob_t found;

    if (interface_of_gid(sysroot, port, 0, out, size))
        return true;
    snprintf(folder, sizeof folder, TPV_ADAPTER_FILE, sysroot, port->device);
    tpv_file_list(&found, folder, "device/net/*");
    if (port->number >= 1 && port->number <= found.gl_pathc)
        tpv_text_copy(out, size, strrchr(found.gl_pathv[port->number - 1], '/') + 1);
    globfree(&found);
    return *out != '\0';
}

static enum gid_kind gid_kind(const char *sysroot, const struct tpv_port *port, long index)
{
    char gid[48];

    if (!tpv_file_text(gid, sizeof gid, TPV_PORT_FILE "gids/%ld", sysroot, port->device,
                       port->number, index) ||
        !*gid)
        return GID_ABSENT;

    /* Older drivers show an unused entry as the subnet's prefix alone. */
    const bool local = strncmp(gid, "fe80:", 5) == 0;
    const char *rest = gid + (local ? 5 : 0);
    if (!rest[strspn(rest, "0:")])
        return GID_EMPTY;
    return local ? GID_LINK_LOCAL : strstr(gid, IPV4_PREFIX) == gid ? GID_IPV4 : GID_IPV6;
}

static void read_gid_type(const char *sysroot, struct tpv_port *port, long index)
{
    tpv_file_text(port->gid_type, sizeof port->gid_type, TPV_PORT_FILE "gid_attrs/types/%ld",
                  sysroot, port->device, port->number, index);
}

/* Like NCCL, prefers IPv4, and then version 2 of RoCE. Returns the entry, or -1. */
static long choose_gid(const char *sysroot, struct tpv_port *port)
{
    long chosen = -1;
    int best = 0;

    for (long i = 0, gap = 0; i < MAX_GIDS && gap < LONGEST_GAP && best <= 2 * GID_IPV4; i++) {
        const enum gid_kind kind = gid_kind(sysroot, port, i);

        gap = kind <= GID_EMPTY ? gap + 1 : 0;
        if (kind < GID_IPV6)
            continue;
        read_gid_type(sysroot, port, i);

        const int merit = 2 * (int)kind + (strstr(port->gid_type, "v2") != NULL);
        if (merit > best) {
            best = merit;
            chosen = i;
        }
    }
    return chosen;
}

static void describe_ethernet(const char *sysroot, struct tpv_port *port, long gid_index)
{
    char name[64], text[16];

    if (gid_index < 0)
        gid_index = choose_gid(sysroot, port);
    if (gid_index >= 0 && !port->gid_empty)
        read_gid_type(sysroot, port, gid_index);
    port->gid_index = (int)TPV_MAX(TPV_MIN(gid_index, INT_MAX), 0);
    if (!interface_of_gid(sysroot, port, gid_index, name, sizeof name) &&
        !tpv_port_interface(sysroot, port, name, sizeof name))
        return;
    if (tpv_file_text(text, sizeof text, "%s/sys/class/net/%s/mtu", sysroot, name) ||
        tpv_file_text(text, sizeof text, TPV_ADAPTER_FILE "device/net/%s/mtu", sysroot,
                      port->device, name))
        port->mtu = (int)strtol(text, NULL, 10);
}

void tpv_ports_describe(const char *sysroot, struct tpv_ports *ports, long gid_index)
{
    tpv_trace_enter(TPV_CALL_OTHER, "a read of /sys/class/infiniband");
    for (struct tpv_port *port = ports->ports; port < ports->ports + ports->count; port++) {
        tpv_port_pci(sysroot, port, port->pci, sizeof port->pci);
        tpv_file_text(port->firmware, sizeof port->firmware, TPV_ADAPTER_FILE "fw_ver", sysroot,
                      port->device);
        port->gid_empty = gid_index >= 0 && gid_kind(sysroot, port, gid_index) == GID_EMPTY;
        if (port->infiniband)
            tpv_file_text(port->pkey, sizeof port->pkey, TPV_PORT_FILE "pkeys/0", sysroot,
                          port->device, port->number);
        else if (!port->efa)
            describe_ethernet(sysroot, port, gid_index);
    }
    tpv_trace_leave();
}
