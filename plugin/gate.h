/* One validation, from the plugin's side: it decides whether the user's program may start. */
#ifndef TPV_PLUGIN_GATE_H
#define TPV_PLUGIN_GATE_H

#include "plugin/listener.h"
#include "plugin/request.h"
#include "plugin/shape.h"

/* How srun speaks to the plugin on the nodes. Only SLURM_ variables survive --export=NONE. */
#define TPV_ENV_STOP "SLURM_TP_VALIDATE_STOP" /* tasks exit with this, in place of the program */
#define TPV_ENV_NOTE "SLURM_TP_VALIDATE_NOTE" /* lines for the slurmd log... */
#define TPV_ENV_NOTE_NODES "SLURM_TP_VALIDATE_NOTE_NODES" /* ...of these nodes; unset: of all */

struct tpv_gate {
    const struct tpv_site *site;
    const struct tpv_subject *subject;
    struct tpv_slurm slurm;
    struct tpv_slurm_job job;
    struct tpv_request request;
    struct tpv_shape shape;
    struct tpv_listener listener;
    double began;
};

/* Validates if the wish or the site's default calls for it. Returns 0 to let the program start, or
 * the status to exit with. The job's variables are this process's. */
int tpv_gate_pass(const struct tpv_site *site, const struct tpv_wish *wish,
                  struct tpv_subject *subject);

/* srun fixes the variables of a heterogeneous step's other components before tpv_gate_pass can run.
 * Called earlier, this gives them its outcome, which is known. */
void tpv_gate_forestall(const struct tpv_settings *settings);

#endif
