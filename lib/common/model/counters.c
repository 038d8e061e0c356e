#include "common/model/counters.h"

#include <stdlib.h>
#include <string.h>

void tpv_counters_write(FILE *out, struct tpv_counters counters, const char *node)
{
    TPV_FOR (counter, counters)
        if (strcmp(counter->node, node) == 0)
            fprintf(out, "%s/%s=%.0f ", counter->part, counter->name, counter->value);
}

static const char *after(const char *text, const char *start, char separator)
{
    const size_t length = strlen(start);

    return text && strncmp(text, start, length) == 0 && text[length] == separator
               ? text + length + 1
               : NULL;
}

/* A word without its blank may have been cut short. */
bool tpv_counter_find(const char *line, const char *part, const char *name, double *value)
{
    bool has_part = false;

    *value = 0;
    for (const char *end; (end = strchr(line, ' ')); line = end + 1) {
        const char *rest = after(line, part, '/'), *number = after(rest, name, '=');

        has_part |= rest != NULL;
        if (number)
            *value = strtod(number, NULL);
    }
    return has_part;
}
