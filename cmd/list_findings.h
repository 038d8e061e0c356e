/* tp-validate findings [ID] */
#ifndef TPV_CMD_LIST_FINDINGS_H
#define TPV_CMD_LIST_FINDINGS_H

#include "tpvalidate.h"

/* argv holds what follows the word. Returns the exit status. */
int tpv_findings_run(tpv_config *config, int argc, const char *const argv[]);

#endif
