#include "leader/report/ranking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rate_sample {
    double *at;
    int count;
};

static int compare_numbers(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

double tpv_median(double *values, int count)
{
    if (!count)
        return 0;
    qsort(values, (size_t)count, sizeof *values, compare_numbers);
    return values[count / 2];
}

/* NULL without memory. */
static struct tpv_node_row *row_of(struct tpv_ranking *ranking, const char *node)
{
    struct tpv_pool *pool = &ranking->by_name.pool;
    struct tpv_entry *entry = tpv_map_at(&ranking->by_name, node);

    if (!entry->data && (entry->data = tpv_pool_alloc(pool, 1, sizeof(struct tpv_node_row)))) {
        *(struct tpv_node_row *)entry->data =
            (struct tpv_node_row){ node, "", "", ranking->rows.count, .worst = -1 };
        TPV_PUSH(pool, ranking->rows, entry->data);
    }
    return entry->data;
}

static int column_of(struct tpv_ranking *ranking, const char *name)
{
    for (int i = 0; i < ranking->ncolumns; i++)
        if (strcmp(ranking->columns[i], name) == 0)
            return i;
    if (ranking->ncolumns == TPV_MAX_COLUMNS)
        return -1;
    ranking->columns[ranking->ncolumns] = name;
    return ranking->ncolumns++;
}

static void lower(struct tpv_ranking *ranking, const char *node, const char *name, double value,
                  double expected)
{
    struct tpv_node_row *row = value > 0 ? row_of(ranking, node) : NULL;
    const int column = row ? column_of(ranking, name) : -1;

    if (column >= 0 && (!row->rates[column].value || value < row->rates[column].value))
        row->rates[column] = (struct tpv_node_rate){ value, 0, expected };
}

/* What one GPU or port has measured of one sort, with several partners or several times. */
struct rate_series {
    int rank;
    const char *name;
    double expected;
    struct rate_sample values;
};

static void collect(struct tpv_map *all, const char *part, struct rate_series which, double value)
{
    char key[256];

    snprintf(key, sizeof key, "%d %s %s", which.rank, which.name, part);

    struct tpv_entry *entry = tpv_map_at(all, key);
    if (!entry->data && (entry->data = tpv_pool_alloc(&all->pool, 1, sizeof which)))
        *(struct rate_series *)entry->data = which;
    if (entry->data && value > 0)
        TPV_PUSH(&all->pool, ((struct rate_series *)entry->data)->values, value);
}

/* A slow part slows its partners too, but only in one of their links. So each counts its median. */
static void add_links(const struct tpv_report *report, struct tpv_ranking *ranking)
{
    static const char *const routes[] = { "rdma_host_gbps", "rdma_gpu_gbps", "rdma_rail_gbps" };
    struct tpv_map all = { 0 };

    TPV_FOR (link, report->links) {
        const bool across = strcmp(tpv_report_rank(report, link->from)->node,
                                   tpv_report_rank(report, link->to)->node) != 0;
        const char *name = across ? "network_pair_gbps" : link->name;

        for (int end = 0; end < 2 && link->from != link->to; end++)
            collect(&all, "",
                    (struct rate_series){ end ? link->to : link->from, name, link->expected },
                    link->value);
    }
    TPV_FOR (t, report->transfers) {
        collect(&all, t->adapter,
                (struct rate_series){ t->rank, routes[t->route], t->expected_gbps }, t->gbps);
        if (t->route == TPV_ROUTE_RAIL)
            collect(&all, t->peer_adapter,
                    (struct rate_series){ t->peer, routes[t->route], t->expected_gbps }, t->gbps);
    }
    TPV_FOR_ENTRY (entry, all) {
        struct rate_series *series = entry->data;

        if (series && *tpv_report_rank(report, series->rank)->node)
            lower(ranking, tpv_report_rank(report, series->rank)->node, series->name,
                  tpv_median(series->values.at, series->values.count), series->expected);
    }
    ranking->by_name.pool.exhausted |= all.pool.exhausted;
    tpv_map_free(&all);
}

double tpv_worst_share(const struct tpv_node_row *row)
{
    return row->worst < 0 ? 1 : row->rates[row->worst].value / row->rates[row->worst].median;
}

static void set_medians(struct tpv_ranking *ranking, int column)
{
    struct tpv_map models = { 0 };

    for (int i = 0; i < ranking->rows.count; i++) {
        struct tpv_entry *model = tpv_map_at(&models, ranking->rows.at[i]->model);

        if (ranking->rows.at[i]->rates[column].value > 0)
            TPV_PUSH(&models.pool, model->members, i);
    }
    TPV_FOR_ENTRY (model, models) {
        struct rate_sample values = { 0 };

        TPV_FOR (i, model->members)
            TPV_PUSH(&models.pool, values, ranking->rows.at[*i]->rates[column].value);

        const double median = tpv_median(values.at, values.count);
        TPV_FOR (i, model->members) {
            struct tpv_node_row *row = ranking->rows.at[*i];

            row->rates[column].median = median;
            if (median > 0 &&
                (row->worst < 0 || row->rates[column].value / median < tpv_worst_share(row)))
                row->worst = column;
        }
    }
    ranking->by_name.pool.exhausted |= models.pool.exhausted;
    tpv_map_free(&models);
}

static int compare_rows(const void *untyped_a, const void *untyped_b)
{
    const struct tpv_node_row *a = *(struct tpv_node_row *const *)untyped_a,
                              *b = *(struct tpv_node_row *const *)untyped_b;
    const int gravity =
        (b->finding ? (int)b->finding->verdict : 0) - (a->finding ? (int)a->finding->verdict : 0);
    const double apart = tpv_worst_share(a) - tpv_worst_share(b);

    return gravity ? gravity : apart != 0 ? (apart > 0) - (apart < 0) : a->order - b->order;
}

bool tpv_rank_nodes(const struct tpv_report *report, struct tpv_ranking *out)
{
    *out = (struct tpv_ranking){ 0 };
    TPV_FOR (rank, report->ranks) {
        struct tpv_node_row *row = row_of(out, rank->node);

        if (!row)
            return false;
        row->leaf = rank->leaf ? rank->leaf : "";
        row->model = rank->gpu.name;
        TPV_FOR (rate, rank->rates) {
            const struct tpv_figure *expected = tpv_rate_named(rank->expected, rate->name);

            lower(out, rank->node, rate->name, rate->value, expected ? expected->value : 0);
        }
    }
    add_links(report, out);
    TPV_FOR (finding, report->findings)
        TPV_FOR (node, finding->nodes) {
            struct tpv_node_row *row = row_of(out, *node);

            if (row && !row->finding)
                row->finding = finding;
        }
    for (int column = 0; column < out->ncolumns; column++)
        set_medians(out, column);
    if (out->rows.count)
        qsort(out->rows.at, (size_t)out->rows.count, sizeof(struct tpv_node_row *), compare_rows);
    return !out->by_name.pool.exhausted;
}

const char *tpv_node_verdict(const struct tpv_report *report, const struct tpv_node_row *row)
{
    if (row->finding)
        return tpv_verdict_name(row->finding->verdict);

    /* A run that broke off has not cleared the others. */
    TPV_FOR (finding, report->findings)
        if (finding->verdict > TPV_WARN && !finding->nodes.count)
            return "open";
    TPV_FOR (check, report->checks)
        if (check->status == TPV_STATUS_ERROR)
            return "open";
    return tpv_verdict_name(TPV_PASS);
}
