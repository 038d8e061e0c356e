/* The rates that healthy parts reach, from the rates of their links and the size of the message.
 * All are in GB/s one way, and 0 stands for "not known". docs/tolerances.md has the sources. */
#ifndef TPV_MODEL_EXPECTED_H
#define TPV_MODEL_EXPECTED_H

#include <stddef.h>

/* The shares of a link's own rate that long messages reach. */
#define TPV_MEMORY_SHARE 0.9
#define TPV_NVLINK_SHARE 0.8
#define TPV_PCIE_SHARE 0.8
#define TPV_PORT_SHARE 0.93

/* Of a port that runs at so many gigabits a second, behind a PCIe link that may be 0. */
double tpv_expected_of_port(double port_gbit, double pcie_gbps);

/* Of RDMA writes of that size in all, where long ones reach peak. */
double tpv_expected_write(double peak, size_t bytes);

/* The same for NCCL's send and receive. */
double tpv_expected_trip(double peak, size_t bytes);

/* The bus bandwidth of a collective that sends bus_bytes over each hop, the slowest of which
 * reaches peak. */
double tpv_expected_busbw(double peak, int nodes, double bus_bytes);

#endif
