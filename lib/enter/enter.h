/* The parts of tpv-enter. Each returns the exit status, or 0 to go on. */
#ifndef TPV_ENTER_ENTER_H
#define TPV_ENTER_ENTER_H

/* Starts ranks until no agent is left. */
int tpv_enter_serve(void);

/* Takes on the namespaces, folder and variables of the user's held task on this node. */
int tpv_enter_join(void);

/* As the user's task: waits for the verdict, and becomes the program. */
int tpv_enter_hold(char **argv);

#endif
