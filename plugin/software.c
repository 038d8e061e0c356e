#include "plugin/software.h"

#include "common/base/text.h"
#include "plugin/hosts.h"
#include "plugin/program.h"

#include <string.h>

/* Only where the user's tasks wait is there a container to join. */
static bool step_has_every_node(const struct tpv_gate *gate)
{
    struct tpv_strings nodes = { 0 };

    tpv_hosts_expand(&nodes, gate->subject->step_nodes);

    const bool all = nodes.count == gate->shape.nodes.count;
    tpv_strings_clear(&nodes);
    return all;
}

void tpv_software_describe(struct tpv_gate *gate)
{
    const struct tpv_subject *subject = gate->subject;
    struct tpv_request *request = &gate->request;
    const bool may_enter =
        !request->has_launcher && strcmp(request->settings.launcher, TPV_NO_LAUNCHER) != 0;
    struct tpv_user_program program;

    tpv_user_program_read(&program, subject->no_program ? NULL : subject->program);
    gate->joins = may_enter && subject->pyxis && gate->launch && step_has_every_node(gate);
    if (gate->joins)
        tpv_strings_add(&gate->software, TPV_ENV_JOIN "=1");
    else if (may_enter && !subject->container && program.launcher.count)
        tpv_strings_add_quoted(&gate->software, TPV_ENV_LAUNCHER "=", &program.launcher);
    tpv_strings_add_quoted(&gate->software, TPV_ENV_PROGRAM "=", &program.words);
    tpv_strings_add_quoted(&gate->software, TPV_ENV_CHANGES "=", &program.changes);
    tpv_text_append(gate->step.description, sizeof gate->step.description,
                    " container=%d unasked=%d",
                    !subject->failure && !subject->running &&
                        (subject->container || program.container || gate->job.info->container),
                    !request->by_user);
    tpv_user_program_clear(&program);
}
