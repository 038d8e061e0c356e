#include "rank/health/ports.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/base/trace.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* InfiniBand's have as few bits as its specification gives them. On Ethernet and EFA they stay
 * still, and the transport's own counters tell of loss, some of which congestion causes. */
const struct tpv_port_counter tpv_port_counters[TPV_PORT_COUNTERS] = {
    [TPV_PORT_LINK_DOWNED] = { "link_downed", TPV_IN_COUNTERS, 0xff },
    [TPV_PORT_CARRIER_CHANGES] = { "carrier_changes", TPV_IN_INTERFACE },
    { "link_error_recovery", TPV_IN_COUNTERS, 0xff },
    { "symbol_error", TPV_IN_COUNTERS, 0xffff },
    { "port_rcv_errors", TPV_IN_COUNTERS, 0xffff },
    { "local_link_integrity_errors", TPV_IN_COUNTERS, 0xf },
    { "req_transport_retries_exceeded", TPV_IN_HW_COUNTERS },
    { "local_ack_timeout_err", TPV_IN_HW_COUNTERS, .tolerated = 100 },
    { "unresponsive_remote_events", TPV_IN_HW_COUNTERS },
    { "retrans_timeout_events", TPV_IN_HW_COUNTERS, .tolerated = 100 },
    { "rx_drops", TPV_IN_HW_COUNTERS, .tolerated = 100 },
};

struct tpv_port_use tpv_port_use(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                                 int nodes)
{
    return (struct tpv_port_use){
        .declared = settings->expect_ports,
        .selected = tpv_nccl_value(nccl, "NCCL_IB_HCA"),
        .rdma = nodes > 1 && !tpv_nccl_avoids_rdma(nccl),
    };
}

static void read_state(const char *sysroot, struct tpv_port *port)
{
    char text[64];

    port->gone = !tpv_file_text(text, sizeof text, TPV_PORT_FILE "state", sysroot, port->device,
                                port->number) &&
                 (errno == ENOENT || errno == ENODEV);
    port->state = (unsigned)strtoul(text, NULL, 10);
    tpv_file_text(text, sizeof text, TPV_PORT_FILE "phys_state", sysroot, port->device,
                  port->number);
    tpv_text_copy(port->physical, sizeof port->physical, text + strspn(text, "0123456789: "));
    tpv_file_text(text, sizeof text, TPV_PORT_FILE "rate", sysroot, port->device, port->number);
    port->gbps = strtod(text, NULL);
    tpv_file_text(text, sizeof text, TPV_PORT_FILE "link_layer", sysroot, port->device,
                  port->number);
    port->infiniband = strcmp(text, "InfiniBand") == 0;
}

static bool is_efa(const char *sysroot, const char *device)
{
    char text[512], driver[32];

    if (tpv_file_text(text, sizeof text, TPV_ADAPTER_FILE "device/vendor", sysroot, device) &&
        strcmp(text, "0x1d0f") == 0)
        return true;
    if (tpv_file_text(text, sizeof text, TPV_ADAPTER_FILE "device/uevent", sysroot, device) &&
        tpv_file_field(text, "DRIVER=", driver, sizeof driver))
        return strcmp(driver, "efa") == 0;

    char path[PATH_MAX];
    snprintf(path, sizeof path, TPV_ADAPTER_FILE "device/driver", sysroot, device);

    const ssize_t length = readlink(path, text, sizeof text);
    return length >= 4 && memcmp(text + length - 4, "/efa", 4) == 0;
}

/* NVIDIA marks the bridge to an HGX board's NVSwitches in its product data, which only root can
 * read, and slowly. So the boards that are known come first, and wide adapters are not asked. */
static bool manages_switches(const char *sysroot, const char *device, const char *board)
{
    static const char boards[] = "MT_0000001121,NVD0000000079"; /* HGX B200 and B300 */
    static const char mark[] = "SW_MNG";
    char text[1024], path[PATH_MAX];
    uint64_t lanes;

    /* An adapter of several planes has a second device for the subnet's management packets. */
    if (strncmp(device, "smi", 3) == 0)
        return true;
    if (*board && tpv_text_lists(boards, board))
        return true;
    if (tpv_file_text(text, sizeof text, TPV_ADAPTER_FILE "device/max_link_width", sysroot,
                      device) &&
        tpv_number(text, 10, &lanes) && lanes > 4)
        return false;
    snprintf(path, sizeof path, TPV_ADAPTER_FILE "device/vpd", sysroot, device);

    const long length = tpv_file_bytes(text, sizeof text, path);
    return length > 0 && memmem(text, (size_t)length, mark, strlen(mark));
}

static void find_interface(const char *sysroot, const struct tpv_port *port, char out[PATH_MAX])
{
    char name[64];

    if (port->infiniband || !tpv_port_interface(sysroot, port, name, sizeof name))
        return;
    snprintf(out, PATH_MAX, TPV_ADAPTER_FILE "device/net/%s", sysroot, port->device, name);
    if (access(out, F_OK) < 0) /* a bond */
        snprintf(out, PATH_MAX, "%s/sys/class/net/%s", sysroot, name);
}

static void read_counters(const char *sysroot, struct tpv_port *port)
{
    const int count =
        port->state == TPV_PORT_ACTIVE ? TPV_PORT_COUNTERS : TPV_PORT_CARRIER_CHANGES + 1;
    char folders[TPV_IN_INTERFACE + 1][PATH_MAX] = { "" };

    snprintf(folders[TPV_IN_COUNTERS], PATH_MAX, TPV_PORT_FILE "counters", sysroot, port->device,
             port->number);
    if (!port->infiniband)
        snprintf(folders[TPV_IN_HW_COUNTERS], PATH_MAX, TPV_PORT_FILE "hw_counters", sysroot,
                 port->device, port->number);
    find_interface(sysroot, port, folders[TPV_IN_INTERFACE]);
    for (int i = 0; i < count; i++)
        if (*folders[tpv_port_counters[i].place])
            port->counters[i] =
                tpv_file_reading(folders[tpv_port_counters[i].place], tpv_port_counters[i].name);
    if (*folders[TPV_IN_INTERFACE])
        port->carrier = tpv_file_reading(folders[TPV_IN_INTERFACE], "carrier");
}

void tpv_ports_collect(const char *sysroot, struct tpv_ports *out)
{
    const size_t prefix = strlen(sysroot) + strlen("/sys/class/infiniband/");
    glob_t found;

    tpv_trace_enter(TPV_CALL_OTHER, "a read of /sys/class/infiniband");
    tpv_file_list(&found, sysroot, "/sys/class/infiniband/*/ports/[0-9]*");
    for (out->count = 0; (size_t)out->count < TPV_MIN(found.gl_pathc, TPV_MAX_PORTS);
         out->count++) {
        const char *device = found.gl_pathv[out->count] + prefix;
        struct tpv_port *port = &out->ports[out->count];

        *port =
            (struct tpv_port){ .number = (unsigned)strtoul(strrchr(device, '/') + 1, NULL, 10) };
        snprintf(port->device, sizeof port->device, "%.*s", (int)strcspn(device, "/"), device);
        read_state(sysroot, port);
        tpv_file_text(port->board, sizeof port->board, TPV_ADAPTER_FILE "board_id", sysroot,
                      port->device);
        port->efa = !port->infiniband && is_efa(sysroot, port->device);
        port->management = port->infiniband && manages_switches(sysroot, port->device, port->board);
    }
    globfree(&found);
    tpv_trace_leave();
}

void tpv_ports_count(const char *sysroot, struct tpv_ports *ports)
{
    tpv_trace_enter(TPV_CALL_OTHER, "a read of /sys/class/infiniband");
    for (int i = 0; i < ports->count; i++)
        if (!ports->ports[i].management)
            read_counters(sysroot, &ports->ports[i]);
    tpv_trace_leave();
}

void tpv_ports_recount(const char *sysroot, const struct tpv_ports *before, struct tpv_ports *out)
{
    *out = *before;
    tpv_ports_count(sysroot, out);
    for (int i = 0; i < out->count; i++)
        read_state(sysroot, &out->ports[i]);
}
