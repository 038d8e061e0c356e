/* `srun --tp-validate` with no command. srun refuses that before any hook could add one, so its
 * complaint is held back, and it is started again with one. */
#ifndef TPV_PLUGIN_NO_PROGRAM_H
#define TPV_PLUGIN_NO_PROGRAM_H

#include <stdbool.h>

/* While srun reads its options. */
void tpv_no_program_watch(const char *stand_in);

/* Once it has accepted them. Returns whether this is the srun that was started again. */
bool tpv_no_program_settle(void);

#endif
