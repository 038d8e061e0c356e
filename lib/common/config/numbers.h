/* Numbers with their units. Unlike strtod and printf, these ignore the caller's locale. */
#ifndef TPV_CONFIG_NUMBERS_H
#define TPV_CONFIG_NUMBERS_H

#include "common/config/words.h"

#include <stdint.h>

int tpv_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *out,
                    struct tpv_refusal *why);

/* "75", "2.5", and with any one of units after it. */
int tpv_parse_decimal(const char *text, tpv_vocabulary *units, double *out,
                      struct tpv_refusal *why);

/* "4096", "196K", "1.5 MiB". Every unit is a power of 1024, as in Slurm. */
int tpv_parse_size(const char *text, uint64_t *bytes, struct tpv_refusal *why);

/* "90", "500ms", "1.5 min", "1h30m", "1:30:00". From a millisecond to TPV_MAX_SECONDS. */
#define TPV_MAX_SECONDS (7 * 86400)
int tpv_parse_duration(const char *text, double *seconds, struct tpv_refusal *why);

/* A value that one of the above gave, to six decimals and without trailing zeros. */
struct tpv_decimal_text {
    char text[32];
};
struct tpv_decimal_text tpv_decimal_text(double value);
#define TPV_DECIMAL(value) (tpv_decimal_text(value).text)

#endif
