#include "leader/diagnose/odd.h"

#include "common/base/text.h"
#include "common/model/names.h"

#include <stdio.h>
#include <string.h>

#define SHOWN_VALUES 4
#define SHOWN_PARTS 4

struct like_parts {
    const char *part;
    struct tpv_map values; /* each with its ranks, its worth and its remark */
};

void tpv_odd_add(struct tpv_odd_search *comparison, struct tpv_sample sample, const char *format,
                 ...)
{
    struct tpv_pool *pool = &comparison->sets.pool;
    char key[256], text[256];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    snprintf(key, sizeof key, "%s/%s", sample.kind ? sample.kind : "",
             sample.part ? sample.part : "");

    struct tpv_entry *entry = tpv_map_at(&comparison->sets, key);
    if (!entry->data)
        entry->data = tpv_pool_alloc(pool, 1, sizeof(struct like_parts));
    if (pool->exhausted || !text[0])
        return;

    struct like_parts *set = entry->data;
    struct tpv_entry *value = tpv_map_at(&set->values, text);
    if (!set->part)
        set->part = tpv_pool_text(pool, sample.part);
    if (!value->members.count) {
        value->value = sample.worth;
        value->data = (void *)tpv_pool_text(pool, sample.remark);
    }
    TPV_PUSH(&set->values.pool, value->members, sample.rank);
}

/* NULL where two values have the same claim. */
static const struct tpv_entry *norm_of(const struct tpv_property *property,
                                       const struct like_parts *set)
{
    const struct tpv_entry *norm = set->values.first;
    bool tied = false;

    TPV_FOR_ENTRY (value, set->values) {
        const int more = property->best_is_norm ? 0 : value->members.count - norm->members.count;
        const double lead = more ? more : value->value - norm->value;

        tied = lead < 0 ? tied : lead == 0 && value != norm;
        if (lead > 0)
            norm = value;
    }
    return tied ? NULL : norm;
}

/* "9000 on n[1-2]; 1500 on n3" */
static void list_values(const struct like_parts *set, const struct tpv_report *report, char *out,
                        size_t size)
{
    int shown = 0;

    out[0] = '\0';
    TPV_FOR_ENTRY (value, set->values) {
        const struct tpv_ranks ranks = { value->members.at, value->members.count };
        const char *remark = value->data;

        if (shown++ == SHOWN_VALUES) {
            tpv_text_append(out, size, "; and more");
            break;
        }
        tpv_text_append(out, size, "%s%s%s%s%s on %s", out[0] ? "; " : "", value->key,
                        *remark ? " (" : "", remark, *remark ? ")" : "",
                        tpv_name_nodes(report, ranks).text);
    }
}

/* The parts that differ in the same way make one finding. */
struct difference {
    struct tpv_finding finding;
    struct tpv_names parts;
    TPV_ARRAY(int) ranks;
};

static void note_difference(const struct tpv_property *property, const struct like_parts *set,
                            const struct tpv_report *report, struct tpv_map *differences)
{
    const struct tpv_entry *norm = norm_of(property, set);
    struct tpv_pool *pool = &differences->pool;
    char list[1600];

    list_values(set, report, list, sizeof list);

    struct tpv_entry *entry = tpv_map_at(differences, list);
    if (!entry->data && !(entry->data = tpv_pool_alloc(pool, 1, sizeof(struct difference))))
        return;

    struct difference *difference = entry->data;
    difference->finding.evidence[0] = (struct tpv_figure)TPV_FIGURE("values", set->values.count);
    if (*set->part)
        TPV_PUSH(pool, difference->parts, set->part);
    if (property->of_ports) {
        char adapter[64];

        snprintf(adapter, sizeof adapter, "%.*s", (int)strcspn(set->part, ":"), set->part);
        TPV_PUSH(pool, difference->finding.adapters, tpv_pool_text(pool, adapter));
    }
    TPV_FOR_ENTRY (value, set->values) {
        for (int i = 0; value != norm && i < value->members.count; i++) {
            const int rank = value->members.at[i];

            if (property->of_gpus)
                TPV_PUSH(pool, difference->ranks, rank);
            else
                TPV_PUSH(pool, difference->finding.nodes, tpv_report_rank(report, rank)->node);
        }
    }
}

static void report_difference(const struct tpv_property *property, struct difference *difference,
                              const char *list, struct tpv_report *report)
{
    struct tpv_finding *finding = &difference->finding;
    const struct tpv_names parts = difference->parts;
    char subject[400] = "";

    for (int i = 0; i < TPV_MIN(parts.count, SHOWN_PARTS); i++)
        tpv_text_append(subject, sizeof subject, "%s%s",
                        i                   ? ", "
                        : property->name[0] ? " of "
                                            : "",
                        parts.at[i]);
    if (parts.count > SHOWN_PARTS)
        tpv_text_append(subject, sizeof subject, " and %d more", parts.count - SHOWN_PARTS);
    finding->id = property->id;
    finding->remedy = property->remedy;
    finding->ranks = (struct tpv_ranks){ difference->ranks.at, difference->ranks.count };
    tpv_report_add(report, finding, "%s%s differs between %s: %s", property->name, subject,
                   property->between ? property->between : "like nodes", list);
}

bool tpv_odd_finish(struct tpv_odd_search *comparison, struct tpv_report *report)
{
    struct tpv_map differences = { 0 };
    bool exhausted = comparison->sets.pool.exhausted;

    TPV_FOR_ENTRY (entry, comparison->sets) {
        struct like_parts *set = entry->data;

        if (!set)
            continue;
        if (set->values.count > 1)
            note_difference(comparison->property, set, report, &differences);
        exhausted |= set->values.pool.exhausted;
        tpv_map_free(&set->values);
    }
    TPV_FOR_ENTRY (entry, differences)
        if (entry->data)
            report_difference(comparison->property, entry->data, entry->key, report);
    if (exhausted || differences.pool.exhausted)
        tpv_report_add(report, TPV_FINDING(TPV_ID_HOST_MEMORY), "the nodes could not be compared");

    const bool alike = !differences.count;
    tpv_map_free(&differences);
    tpv_map_free(&comparison->sets);
    return alike;
}
