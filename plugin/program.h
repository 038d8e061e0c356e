/* The user's command, taken apart: [env A=B] [apptainer exec IMAGE] [env A=B] PROGRAM. */
#ifndef TPV_PLUGIN_PROGRAM_H
#define TPV_PLUGIN_PROGRAM_H

#include "common/base/strings.h"

struct tpv_user_program {
    struct tpv_strings launcher; /* with an env that comes before it */
    struct tpv_strings changes;  /* "NAME=VALUE" or, to unset it, "NAME" */
    struct tpv_strings words;    /* the first of the program's own; none where it is not known */
    bool container; /* it starts one, whether or not a launcher could be made of that */
};

/* words ends with NULL, or is NULL. */
void tpv_user_program_read(struct tpv_user_program *out, const char *const *words);
void tpv_user_program_clear(struct tpv_user_program *program);

#endif
