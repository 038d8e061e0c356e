/* Under salloc the first srun validates, once. salloc has no hook after the grant, so it leaves a
 * token for the sruns below it: a file in its memory, which is gone when it is. */
#ifndef TPV_PLUGIN_ONCE_H
#define TPV_PLUGIN_ONCE_H

#include <stdbool.h>

/* In salloc. */
void tpv_once_offer(void);

/* In sbatch, whose job is another, and in srun once it has looked. */
void tpv_once_forget(void);

bool tpv_once_offered(void);

enum tpv_once { TPV_ONCE_NO_TOKEN, TPV_ONCE_DONE, TPV_ONCE_OUR_TURN };

/* Waits while another srun validates. Called before this srun has a step, which the other would
 * take for a user of its GPUs. */
enum tpv_once tpv_once_take(double seconds);

/* Ends our turn. After a failure the next srun validates again. */
void tpv_once_release(bool passed);

#endif
