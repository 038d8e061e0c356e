#include "common/model/expected.h"

#include <math.h>

#define WRITE_SECONDS 10e-6
#define TRIP_SECONDS 25e-6

/* A collective's latency: in one node, for each doubling of the nodes, and for each in a ring. */
#define NODE_SECONDS 50e-6
#define DOUBLING_SECONDS 150e-6
#define RING_SECONDS 30e-6

static double after_latency(double peak, double bytes, double seconds)
{
    return peak > 0 && bytes > 0 ? bytes / (1e9 * seconds + bytes / peak) : 0;
}

double tpv_expected_of_port(double port_gbit, double pcie_gbps)
{
    const double wire = TPV_PORT_SHARE * port_gbit / 8;

    return pcie_gbps > 0 ? fmin(wire, TPV_PCIE_SHARE * pcie_gbps) : wire;
}

double tpv_expected_write(double peak, size_t bytes)
{
    return after_latency(peak, (double)bytes, WRITE_SECONDS);
}

double tpv_expected_trip(double peak, size_t bytes)
{
    return after_latency(peak, (double)bytes, TRIP_SECONDS);
}

/* NCCL takes the better of a ring, and of a tree, which has half its rate. */
double tpv_expected_busbw(double peak, int nodes, double bus_bytes)
{
    const double tree = NODE_SECONDS + DOUBLING_SECONDS * log2(nodes);

    return fmax(after_latency(peak, bus_bytes, tree + RING_SECONDS * (nodes - 1)),
                after_latency(peak / 2, bus_bytes, tree));
}
