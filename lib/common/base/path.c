#include "common/base/path.h"

#include "common/base/node_name.h"
#include "common/base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The variables may be a user's, and must not lead to another folder. */
static void spell(char letter, char *out, size_t size)
{
    const time_t now = time(NULL);
    struct tm utc;

    if (letter == 'j')
        tpv_text_copy(out, size, getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_ID") : "none");
    else if (letter == 'n')
        tpv_node_own_name(out, size);
    else if (letter == 't')
        strftime(out, size, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    else
        tpv_text_copy(out, size, "%");
    while ((out = strchr(out, '/')))
        *out = '_';
}

void tpv_path_expand(char *path, size_t size)
{
    char out[PATH_MAX] = "", word[NAME_MAX];

    for (const char *at = path; *at; at++) {
        if (at[0] == '%' && at[1] && strchr("jnt%", at[1]))
            spell(*++at, word, sizeof word);
        else
            tpv_text_copy(word, 2, at);
        tpv_text_append(out, sizeof out, "%s", word);
    }
    tpv_text_copy(path, size, out);
}
