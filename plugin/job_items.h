/* What Slurm tells a hook of its job. */
#ifndef TPV_PLUGIN_JOB_ITEMS_H
#define TPV_PLUGIN_JOB_ITEMS_H

#include <grp.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static inline unsigned tpv_job_number(spank_t spank, spank_item_t which)
{
    uint32_t value = 0;

    spank_get_item(spank, which, &value);
    return value;
}

/* The job's value, which lasts until its variables change; NULL where it has none. */
static inline const char *tpv_job_variable(spank_t spank, const char *name)
{
    const size_t length = strlen(name);
    char **env = NULL;

    spank_get_item(spank, S_JOB_ENV, &env);
    for (; env && *env; env++)
        if (strncmp(*env, name, length) == 0 && (*env)[length] == '=')
            return *env + length + 1;
    return NULL;
}

/* For good, in a child of root's. */
static inline bool tpv_become_user(spank_t spank)
{
    const uid_t user = tpv_job_number(spank, S_JOB_UID);
    const gid_t group = tpv_job_number(spank, S_JOB_GID);
    gid_t *groups = NULL;
    int count = 0;

    if (getuid() == user)
        return true;
    return spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &count) == ESPANK_SUCCESS &&
           setgroups((size_t)count, groups) == 0 && setresgid(group, group, group) == 0 &&
           setresuid(user, user, user) == 0;
}

#endif
