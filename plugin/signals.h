/* Signals that ask a validation to end. srun would swallow one that arrives during a hook, and then
 * run the program. */
#ifndef TPV_PLUGIN_SIGNALS_H
#define TPV_PLUGIN_SIGNALS_H

void tpv_signals_catch(void);

/* The first signal that came since tpv_signals_catch, or 0. */
int tpv_signal_caught(void);

/* Puts back the handlers, the mask and the terminal of the program that holds the plugin. */
void tpv_signals_restore(void);

#endif
