#include "common/base/hostlist.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DIGITS 18

/* A name, split before the digits that it ends in. */
struct host {
    const char *name;
    int prefix, digits;
    long long number;
};

static struct host split_name(const char *name)
{
    const int length = (int)strlen(name);
    int digits = 0;

    while (digits < length && name[length - digits - 1] >= '0' && name[length - digits - 1] <= '9')
        digits++;
    if (digits > MAX_DIGITS)
        digits = 0;
    return (struct host){ name, length - digits, digits,
                          strtoll(name + length - digits, NULL, 10) };
}

/* Zero for hosts that can share a pair of brackets, and for equal names. */
static int compare_family(const struct host *a, const struct host *b)
{
    const int order = memcmp(a->name, b->name, (size_t)(a->prefix < b->prefix ? a : b)->prefix);

    if (order || a->prefix != b->prefix)
        return order ? order : a->prefix - b->prefix;
    return (a->digits > 0) - (b->digits > 0);
}

static int compare_hosts(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    const int order = compare_family(a, b);

    if (order || a->digits != b->digits)
        return order ? order : a->digits - b->digits;
    return (a->number > b->number) - (a->number < b->number);
}

/* A range pads every number to the width of its first. */
static bool continues(const struct host *last, const struct host *next)
{
    return next->number == last->number + 1 &&
           (next->digits == last->digits || next->name[next->prefix] != '0');
}

static void write_family(FILE *out, const struct host *hosts, size_t count)
{
    if (count == 1) {
        fputs(hosts->name, out);
        return;
    }
    fprintf(out, "%.*s", hosts->prefix, hosts->name);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && continues(&hosts[last], &hosts[last + 1]))
            last++;
        fprintf(out, "%c%s", first ? ',' : '[', hosts[first].name + hosts->prefix);
        if (last > first)
            fprintf(out, "-%s", hosts[last].name + hosts->prefix);
    }
    fputc(']', out);
}

/* Sorts, drops repeats, and returns how many are left. */
static size_t sort_unique(void *items, size_t count, size_t size,
                          int (*compare)(const void *, const void *))
{
    char *bytes = items;
    size_t kept = 0;

    qsort(items, count, size, compare);
    for (size_t i = 0; i < count; i++)
        if (!kept || compare(bytes + (kept - 1) * size, bytes + i * size) != 0)
            memmove(bytes + kept++ * size, bytes + i * size, size);
    return kept;
}

static void write_hosts(FILE *out, const struct host *hosts, size_t count)
{
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && compare_family(&hosts[first], &hosts[end]) == 0)
            end++;
        fputs(first ? "," : "", out);
        write_family(out, hosts + first, end - first);
    }
}

char *tpv_hostlist(const char *const *names, size_t count)
{
    struct host *hosts = calloc(count + 1, sizeof *hosts);
    char *text = NULL;
    size_t length;
    FILE *out = hosts ? open_memstream(&text, &length) : NULL;

    if (out) {
        for (size_t i = 0; i < count; i++)
            hosts[i] = split_name(names[i]);
        write_hosts(out, hosts, sort_unique(hosts, count, sizeof *hosts, compare_hosts));
        fclose(out);
    }
    free(hosts);
    return text;
}

static int compare_ranks(const void *left, const void *right)
{
    const int a = *(const int *)left, b = *(const int *)right;

    return (a > b) - (a < b);
}

static void write_ranks(FILE *out, const int *ranks, size_t count)
{
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && ranks[last + 1] - 1 == ranks[last])
            last++;
        fprintf(out, "%s%d", first ? "," : "", ranks[first]);
        if (last > first)
            fprintf(out, "-%d", ranks[last]);
    }
}

char *tpv_ranklist(const int *ranks, size_t count)
{
    int *sorted = calloc(count + 1, sizeof *sorted);
    char *text = NULL;
    size_t length;
    FILE *out = sorted ? open_memstream(&text, &length) : NULL;

    if (out) {
        for (size_t i = 0; i < count; i++)
            sorted[i] = ranks[i];
        write_ranks(out, sorted, sort_unique(sorted, count, sizeof *sorted, compare_ranks));
        fclose(out);
    }
    free(sorted);
    return text;
}
