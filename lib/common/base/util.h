#ifndef TPV_BASE_UTIL_H
#define TPV_BASE_UTIL_H

#include <stddef.h>

#define TPV_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TPV_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TPV_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TPV_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define TPV_KIB ((size_t)1 << 10)
#define TPV_MIB ((size_t)1 << 20)
#define TPV_GIB ((size_t)1 << 30)

static inline size_t tpv_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

#endif
