/* --help, --version, --list and --choices. */
#ifndef TPV_CMD_ABOUT_H
#define TPV_CMD_ABOUT_H

#include <stdbool.h>

/* argv holds no program name, and ends with NULL. False where it asks for none of these. */
bool tpv_about(const char *const argv[]);

#endif
