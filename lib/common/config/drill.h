/* The text of one --inject drill: KIND,rank=R[,PARAMETER...] */
#ifndef TPV_CONFIG_DRILL_H
#define TPV_CONFIG_DRILL_H

#include "common/config/settings.h"
#include "common/config/words.h"

/* Cuts text up. */
int tpv_drill_parse(char *text, struct tpv_drill *out, struct tpv_refusal *why);

/* Appends the text that parses to drill. */
void tpv_drill_show(const struct tpv_drill *drill, char *out, size_t size);

#endif
