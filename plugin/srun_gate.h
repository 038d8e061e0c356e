/* The gate in srun. It runs in a thread, so that srun can launch its step before the step's
 * credential expires: see common/handoff/hold.h. A gate that starts no step of its own can decide
 * before the launch. */
#ifndef TPV_PLUGIN_SRUN_GATE_H
#define TPV_PLUGIN_SRUN_GATE_H

#include "plugin/request.h"
#include "plugin/subject.h"

struct tpv_srun_gate {
    const struct tpv_site *site;
    const struct tpv_user_options *user;
    struct tpv_subject *subject; /* lasts as long as the process */
    double timeout;
    void (*decided)(int status); /* called before any task is released */
};

/* Returns once srun may launch its step, with the variables set that tell its tasks what to do. */
void tpv_srun_gate_open(const struct tpv_srun_gate *gate);

/* As srun exits with that status: waits for the gate, and returns the status to exit with. */
int tpv_srun_gate_close(int status);

/* After that: whether a verdict has let the program start, or this srun had no gate. */
bool tpv_srun_gate_was_passed(void);

#endif
