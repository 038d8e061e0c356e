/* The plugin's arguments in plugstack.conf. */
#ifndef TPV_HANDOFF_SITE_H
#define TPV_HANDOFF_SITE_H

#include <stdbool.h>

/* The strings last as long as the process. */
struct tpv_site {
    const char *command;
    const char *config;        /* or NULL */
    const char *default_level; /* or NULL */
    const char *state;         /* the folder of markers */
    bool prolog;
    bool epilog, has_epilog; /* it tests after a job that has failed; and whether that was given */
    const char *mistake;     /* the first argument that was not understood, or NULL */
};

/* Never fails, since a required plugin that does would stop every job. */
struct tpv_site tpv_site_read(int argc, char **argv);

bool tpv_is_level(const char *word);

#define TPV_SITE_MISTAKE                                                                           \
    "tp-validate: '%s' in plugstack.conf is ignored; the arguments are config=/FILE, "             \
    "prolog=on|off, epilog=failed|off, default=LEVEL|off, command=/FILE and state=/FOLDER"

#endif
