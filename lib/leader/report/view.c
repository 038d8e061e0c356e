#include "leader/report/view.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ELLIPSIS "..."

void tpv_shorten(char *text, size_t width)
{
    if (strlen(text) <= width)
        return;

    size_t end = width - strlen(ELLIPSIS);
    while (end && (text[end] & 0xc0) == 0x80)
        end--;
    memcpy(text + end, ELLIPSIS, sizeof ELLIPSIS);
}

const char *tpv_full_stop(const char *text)
{
    return !*text || strchr(".!?", text[strlen(text) - 1]) ? "" : ".";
}

static struct tpv_field field_of(const char *text, size_t width)
{
    struct tpv_field out;

    tpv_text_copy(out.text, sizeof out.text, text);
    tpv_text_clean(out.text);
    tpv_shorten(out.text, TPV_MIN(width, sizeof out.text - 8));
    return out;
}

struct tpv_field tpv_field(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (!value || json_is_null(value) || json_is_string(value))
        return field_of(json_string_value(value), SIZE_MAX);

    char *dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(6));
    const struct tpv_field out = field_of(dumped, SIZE_MAX);
    free(dumped);
    return out;
}

static char *compress(const json_t *array)
{
    const size_t count = json_array_size(array);
    const char **names = calloc(count + 1, sizeof *names);
    int *ranks = calloc(count + 1, sizeof *ranks);
    char *text = NULL;

    if (names && ranks) {
        for (size_t i = 0; i < count; i++) {
            const json_t *item = json_array_get(array, i);

            names[i] = json_is_string(item) ? json_string_value(item) : "";
            ranks[i] = (int)json_integer_value(item);
        }
        text = json_is_string(json_array_get(array, 0)) ? tpv_hostlist(names, count)
                                                        : tpv_ranklist(ranks, count);
    }
    free(names);
    free(ranks);
    return text;
}

struct tpv_field tpv_list(const json_t *array, size_t width)
{
    char *text = compress(array);
    const struct tpv_field out = field_of(text, width);

    free(text);
    return out;
}

json_t *tpv_view_nodes(const json_t *report)
{
    json_t *seen = json_object(), *nodes = json_array(), *rank;
    size_t i;

    json_array_foreach (json_object_get(report, "ranks"), i, rank) {
        const char *node = tpv_json_get_text(rank, "node");

        if (*node && !json_object_get(seen, node)) {
            json_object_set_new(seen, node, json_true());
            json_array_append(nodes, json_object_get(rank, "node"));
        }
    }
    json_decref(seen);
    return nodes;
}

json_int_t tpv_view_world(const json_t *report)
{
    const json_int_t world = tpv_json_get_int(report, "world");

    return world ? world : (json_int_t)json_array_size(json_object_get(report, "ranks"));
}

const json_t *tpv_view_rank(const json_t *report, json_int_t rank)
{
    return json_array_get(json_object_get(report, "ranks"), (size_t)rank);
}

const json_t *tpv_view_check(const json_t *report, const char *name)
{
    const json_t *check;
    size_t i;

    json_array_foreach (json_object_get(report, "checks"), i, check)
        if (tpv_view_is(check, "name", name))
            return check;
    return NULL;
}

const json_t *tpv_view_sizes(const json_t *report)
{
    return json_object_get(json_object_get(tpv_view_check(report, "collectives"), "metrics"),
                           "sizes");
}

bool tpv_view_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(tpv_json_get_text(object, key), text) == 0;
}

bool tpv_view_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

enum tpv_verdict tpv_view_verdict(const json_t *report_or_finding)
{
    return tpv_verdict_from_name(tpv_json_get_text(report_or_finding, "verdict"));
}
