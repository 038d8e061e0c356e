#include "rank/cpus.h"

#include "common/base/sysfs.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

void tpv_cpus_describe(struct tpv_facts *facts)
{
    cpu_set_t allowed;
    int first = 0;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 ||
        CPU_COUNT(&allowed) >= sysconf(_SC_NPROCESSORS_ONLN))
        return;
    while (!CPU_ISSET(first, &allowed))
        first++;
    facts->cpus = CPU_COUNT(&allowed);
    facts->first_cpu = first;
}

void tpv_cpus_narrow(const char *sysroot, const struct tpv_gpu *gpu, int node_gpus)
{
    cpu_set_t allowed, near;
    char list[1024]; /* such as "0-47,96-143" */

    if (!gpu->pci[0] || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    tpv_file_text(list, sizeof list, "%s/sys/bus/pci/devices/%s/local_cpulist", sysroot, gpu->pci);
    CPU_ZERO(&near);
    for (char *at = list; isdigit((unsigned char)*at); at += *at == ',') {
        const long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;

        for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, &near);
    }
    CPU_AND(&near, &near, &allowed);
    if (CPU_COUNT(&near) >= TPV_MAX(node_gpus, 1))
        sched_setaffinity(0, sizeof near, &near);
}
