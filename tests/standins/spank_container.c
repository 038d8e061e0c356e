/* A SPANK plugin that, like pyxis, moves each task of the user's into namespaces of its own, where
 * the folder that its argument names is empty, and NCCL_FROM is set. It acts where
 * SLURM_IN_CONTAINER is set: 1 also hides the network, "slow" takes 5 s on n2, and "missing" fails.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

SPANK_PLUGIN(container, 1)

static int write_to(const char *path, const char *text, unsigned id)
{
    FILE *file = fopen(path, "we");

    if (!file)
        return -1;
    if (text)
        fputs(text, file);
    else
        fprintf(file, "0 %u 1", id);
    return fclose(file);
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    const unsigned user = getuid(), group = getgid();
    char value[8];

    if (argc < 1 ||
        spank_getenv(spank, "SLURM_IN_CONTAINER", value, sizeof value) != ESPANK_SUCCESS)
        return 0;
    if (strcmp(value, "missing") == 0)
        return -1;

    const char *node = getenv("SLURMD_NODENAME");
    if (strcmp(value, "slow") == 0 && node && strcmp(node, "n2") == 0)
        sleep(5);
    prctl(PR_SET_DUMPABLE, 1);
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | (value[0] == '1' ? CLONE_NEWNET : 0)) < 0 ||
        write_to("/proc/self/setgroups", "deny", 0) < 0 ||
        write_to("/proc/self/uid_map", NULL, user) < 0 ||
        write_to("/proc/self/gid_map", NULL, group) < 0)
        return -1;
    spank_setenv(spank, "NCCL_FROM", "image", 1);
    return mount("image", argv[0], "tmpfs", 0, NULL);
}
