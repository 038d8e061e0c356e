/* Signals that ask a validation to end. srun would swallow one that arrives during a hook, and then
 * run the program. */
#ifndef TPV_PLUGIN_SIGNALS_H
#define TPV_PLUGIN_SIGNALS_H

/* In the main thread. Also ignores those of common/base/notices.h, unless they are blocked. */
void tpv_signals_catch(void);

/* While the validation lasts, since the srun of 26.05 makes the terminal raw only after the launch.
 */
void tpv_signals_watch_terminal(void);

/* The first signal that came since tpv_signals_catch, or 0. */
int tpv_signal_caught(void);

/* Has the validation end as it does for that signal. */
void tpv_signal_pretend(int number);

/* Before the user's tasks may end, which has srun reset the terminal itself. */
void tpv_signals_restore_terminal(void);

/* In the main thread: puts back the handlers, the mask and the terminal of the program that holds
 * the plugin. */
void tpv_signals_restore(void);

/* In place of that, from any thread, once the hook has returned and srun has started more threads:
 * from now on srun gets its signals itself. */
void tpv_signals_hand_back(void);

#endif
