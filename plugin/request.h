/* What the user and the site ask of one validation. */
#ifndef TPV_PLUGIN_REQUEST_H
#define TPV_PLUGIN_REQUEST_H

#include "common/base/strings.h"
#include "common/config/config.h"
#include "common/handoff/site.h"

/* The user's two options; NULL where one is not given. A bare --tp-validate is "". */
struct tpv_user_options {
    char *level;
    char *args;
    bool inherits_args; /* they are those of the job around this command */
    const char *folder; /* where they were given; NULL for this process's own */
};

struct tpv_request {
    struct tpv_strings options; /* for the command */
    struct tpv_settings settings;
    bool wants_report; /* --format or --verbose: more than the summary and findings */
    bool has_format;   /* one of those, be it from a variable or the file */
    bool has_on_fail;  /* on-fail is given, in whatever place */
    bool has_launcher; /* the user has given one */
    bool by_user;      /* and not only by the site's default */
    char refusal[2048];
};

bool tpv_user_turned_off(const struct tpv_user_options *user);

/* Judges the options as the command will, with the configuration file and the environment. The
 * request must be cleared, also after a failure. */
int tpv_request_make(struct tpv_request *request, const struct tpv_site *site,
                     const struct tpv_user_options *user, struct tpv_error *err);

/* After that failed: tells the user why, and returns the exit status for a bad option. */
int tpv_request_refuse(const struct tpv_request *request);
void tpv_request_clear(struct tpv_request *request);

/* Whether these may lead to a validation. */
bool tpv_request_is_live(const struct tpv_site *site, const struct tpv_user_options *user);

/* In the command with that line, once it has read its options. Exits for bad ones, so that the job
 * never waits in the queue. */
struct tpv_settings tpv_request_check(const struct tpv_site *site,
                                      const struct tpv_user_options *user,
                                      const struct tpv_strings *line);

/* Parses options for the command. The caller frees *config, which may be NULL. */
int tpv_options_parse(const struct tpv_strings *options, tpv_config **config,
                      struct tpv_settings *settings, struct tpv_error *err);

#endif
