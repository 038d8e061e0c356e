/* A process that runs with a job's variables runs its owner's code. So one that root starts beside
 * a task must first be confined as that task is. */
#ifndef TPV_PLUGIN_CGROUPS_H
#define TPV_PLUGIN_CGROUPS_H

#include <stdbool.h>
#include <sys/types.h>

/* As /proc lists them; "" on a kernel without any. */
struct tpv_cgroups {
    char text[8192];
};

void tpv_cgroups_of(pid_t process, struct tpv_cgroups *out);

/* As root. Returns whether this process is now in all of them. */
bool tpv_cgroups_join(const struct tpv_cgroups *cgroups);

#endif
