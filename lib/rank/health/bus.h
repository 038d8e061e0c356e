/* PCI devices as sysfs shows them. A device is given by its folder. */
#ifndef TPV_RANK_HEALTH_BUS_H
#define TPV_RANK_HEALTH_BUS_H

#include "rank/health/snapshot.h"

#include <limits.h>

/* The value lasts to the end of the full expression that holds the call. */
struct tpv_bus_folder {
    char text[PATH_MAX];
};
struct tpv_bus_folder tpv_bus_folder(const char *sysroot, const char *pci);

/* The device's real folder, whose path leads through the bridges above it. */
bool tpv_bus_locate(const char *sysroot, const char *pci, char out[PATH_MAX]);

/* Turns a real folder into that of the bridge above. False where there is none. */
bool tpv_bus_climb(char *folder);

/* The kernel's totals of AER. */
void tpv_bus_errors(const char *folder, struct tpv_pcie_errors *out);

/* The generation that a file such as max_link_speed gives, or 0. */
unsigned tpv_bus_generation(const char *folder, const char *name);

/* GB/s one way over its link as it is now, or 0. */
double tpv_bus_gbps(const char *folder);

/* A device that has left the bus reads as all ones. */
enum tpv_presence { TPV_BUS_UNLISTED, TPV_BUS_SILENT, TPV_BUS_ANSWERS };
enum tpv_presence tpv_bus_presence(const char *folder);

#endif
