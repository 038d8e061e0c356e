#include "plugin/restart.h"

#include <stdlib.h>
#include <unistd.h>

static struct tpv_strings variables;

void tpv_restart_prepare(void)
{
    if (variables.count)
        return;
    for (char **variable = environ; *variable; variable++)
        tpv_strings_add(&variables, "%s", *variable);
}

void tpv_restart_variables(void)
{
    environ = (char **)variables.list;
}

void tpv_restart(const struct tpv_strings *line, const char *variable)
{
    char *self = realpath("/proc/self/exe", NULL); /* so that the process keeps its name */

    tpv_strings_add(&variables, "%s", variable);
    if (self && !line->incomplete && !variables.incomplete)
        execve(self, (char *const *)line->list, (char *const *)variables.list);
    free(self);
}
