/* The tables of --verbose: bandwidth by size, each GPU's rates, and the GPU-to-GPU matrix. */
#include "leader/report/page.h"

#include "common/base/text.h"

#include <stdlib.h>

#define OUTLIER_SHARE 0.75 /* of the median */
#define MAX_SIDE 16
#define MAX_MATRICES 4
#define MAX_OUTLIERS 16

static void write_title(struct tpv_page *page, const char *title)
{
    tpv_page_end_line(page);
    tpv_page_put(page, TPV_INK_BOLD, "%s", title);
    tpv_page_end_line(page);
}

void tpv_page_sizes(struct tpv_page *page)
{
    const json_t *sizes = tpv_view_sizes(page->json), *row;
    size_t i;

    if (json_array_size(sizes))
        write_title(page, "Bandwidth by size       size    time (us)  algbw (GB/s)  busbw (GB/s)");
    json_array_foreach (sizes, i, row) {
        tpv_page_put(page, TPV_INK_PLAIN, "  %-16s%10s%13.1f%14.3f%14.3f",
                     TPV_FIELD(row, "collective"), TPV_SIZE((size_t)tpv_json_get_int(row, "bytes")),
                     tpv_json_get_number(row, "us"), tpv_json_get_number(row, "algbw_gbps"),
                     tpv_json_get_number(row, "busbw_gbps"));
        tpv_page_end_line(page);
    }
}

static int compare_numbers(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

struct spread {
    double least, median, most;
};

static struct spread spread_of(const json_t *numbers)
{
    const size_t count = json_array_size(numbers);
    double *sorted = count ? calloc(count, sizeof *sorted) : NULL;
    struct spread spread = { 0 };

    if (!sorted)
        return spread;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_number_value(json_array_get(numbers, i));
    qsort(sorted, count, sizeof *sorted, compare_numbers);
    spread = (struct spread){ sorted[0], sorted[count / 2], sorted[count - 1] };
    free(sorted);
    return spread;
}

/* {name: [each rank's value]} */
static json_t *rates_by_name(const json_t *json)
{
    json_t *rates = json_object(), *rank, *value;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(json, "ranks"), i, rank)
        json_object_foreach (json_object_get(rank, "rates"), name, value) {
            if (!json_object_get(rates, name))
                json_object_set_new(rates, name, json_array());
            json_array_append(json_object_get(rates, name), value);
        }
    return rates;
}

void tpv_page_rates(struct tpv_page *page)
{
    json_t *rates = rates_by_name(page->json), *values;
    const char *key;

    if (json_object_size(rates))
        write_title(page, "Rates of the GPUs                  least    median      most");
    json_object_foreach (rates, key, values) {
        const struct spread spread = spread_of(values);
        const bool outlier = spread.least < OUTLIER_SHARE * spread.median;
        char name[64];

        tpv_text_copy(name, sizeof name, key);
        tpv_text_clean(name);
        tpv_page_put(page, TPV_INK_PLAIN, "  %-28s", name);
        tpv_page_put(page, outlier ? TPV_INK_BAD : TPV_INK_PLAIN, "%10.1f%c", spread.least,
                     outlier ? '*' : ' ');
        tpv_page_put(page, TPV_INK_PLAIN, "%9.1f%10.1f", spread.median, spread.most);
        tpv_page_end_line(page);
    }
    json_decref(rates);
}

/* Links within a node and links between nodes each have their own median. */
struct links {
    const json_t *report;
    json_t *all;
    double medians[2];
};

static const json_t *end_of(const struct links *links, const json_t *link, const char *end)
{
    return tpv_view_rank(links->report, tpv_json_get_int(link, end));
}

static bool crosses_nodes(const struct links *links, const json_t *link)
{
    return !tpv_view_is(end_of(links, link, "from"), "node",
                        tpv_json_get_text(end_of(links, link, "to"), "node"));
}

static bool is_outlier(const struct links *links, const json_t *link)
{
    return tpv_json_get_number(link, "value") <
           OUTLIER_SHARE * links->medians[crosses_nodes(links, link)];
}

static struct links links_named(const json_t *report, const char *name)
{
    struct links links = { report, json_array(), { 0 } };
    json_t *values[] = { json_array(), json_array() }, *link;
    size_t i;

    json_array_foreach (json_object_get(report, "links"), i, link)
        if (tpv_view_is(link, "name", name) &&
            tpv_json_get_int(link, "from") != tpv_json_get_int(link, "to")) {
            json_array_append(links.all, link);
            json_array_append(values[crosses_nodes(&links, link)], json_object_get(link, "value"));
        }
    for (i = 0; i < TPV_COUNT(values); i++) {
        links.medians[i] = spread_of(values[i]).median;
        json_decref(values[i]);
    }
    return links;
}

struct matrix {
    int side;
    json_int_t ranks[MAX_SIDE];
    const json_t *cells[MAX_SIDE][MAX_SIDE];
};

static int place_of(const struct matrix *matrix, json_int_t rank)
{
    int place = matrix->side - 1;

    while (place >= 0 && matrix->ranks[place] != rank)
        place--;
    return place;
}

/* Of the ranks on node, or of all for NULL. Returns whether any link joins them. */
static bool fill_matrix(struct matrix *matrix, const struct links *links, const char *node)
{
    const json_t *item;
    bool any = false;
    size_t i;

    *matrix = (struct matrix){ 0 };
    json_array_foreach (json_object_get(links->report, "ranks"), i, item)
        if (matrix->side < MAX_SIDE && (!node || tpv_view_is(item, "node", node)))
            matrix->ranks[matrix->side++] = (json_int_t)i;
    json_array_foreach (links->all, i, item) {
        const int from = place_of(matrix, tpv_json_get_int(item, "from"));
        const int to = place_of(matrix, tpv_json_get_int(item, "to"));

        if (from >= 0 && to >= 0) {
            matrix->cells[from][to] = item;
            any = true;
        }
    }
    return any;
}

static void write_cell(struct tpv_page *page, const struct links *links, const json_t *link)
{
    const double value = tpv_json_get_number(link, "value");

    if (!link)
        tpv_page_put(page, TPV_INK_PLAIN, "%7s ", "-");
    else if (is_outlier(links, link))
        tpv_page_put(page, TPV_INK_BAD, "%7.*f*", value < 10 ? 2 : 1, value);
    else
        tpv_page_put(page, TPV_INK_PLAIN, "%7.*f ", value < 10 ? 2 : 1, value);
}

/* Of the node that rank is on, or of the whole job for NULL. */
static void write_matrix(struct tpv_page *page, const struct links *links, const json_t *rank)
{
    struct matrix matrix;

    if (!fill_matrix(&matrix, links, rank ? tpv_json_get_text(rank, "node") : NULL))
        return;
    if (rank)
        tpv_page_item(page, TPV_INK_PLAIN, "  node", "%s", TPV_FIELD(rank, "node"));
    tpv_page_put(page, TPV_INK_BOLD, "  from\\to");
    for (int to = 0; to < matrix.side; to++)
        tpv_page_put(page, TPV_INK_BOLD, "%7lld ", (long long)matrix.ranks[to]);
    tpv_page_end_line(page);
    for (int from = 0; from < matrix.side; from++) {
        tpv_page_put(page, TPV_INK_BOLD, "  %-7lld", (long long)matrix.ranks[from]);
        for (int to = 0; to < matrix.side; to++)
            write_cell(page, links, matrix.cells[from][to]);
        tpv_page_end_line(page);
    }
}

/* A large job shows the nodes that have an outlier, or else its first. */
static void write_node_matrices(struct tpv_page *page, const struct links *links)
{
    json_t *shown = json_object();
    const json_t *link;
    size_t i;

    json_array_foreach (links->all, i, link) {
        const json_t *rank = end_of(links, link, "from");
        const char *node = tpv_json_get_text(rank, "node");

        if (rank && is_outlier(links, link) && !crosses_nodes(links, link) &&
            json_object_size(shown) < MAX_MATRICES && !json_object_get(shown, node)) {
            json_object_set_new(shown, node, json_true());
            write_matrix(page, links, rank);
        }
    }
    if (!json_object_size(shown))
        write_matrix(page, links, tpv_view_rank(page->json, 0));
    json_decref(shown);
}

static void write_outliers(struct tpv_page *page, const struct links *links)
{
    const json_t *link;
    size_t count = 0, i;

    json_array_foreach (links->all, i, link)
        if (is_outlier(links, link) && count++ < MAX_OUTLIERS)
            tpv_page_item(
                page, TPV_INK_BAD, "  *", "rank %s on %s to rank %s on %s: %.2f, median %.2f",
                TPV_FIELD(link, "from"), TPV_FIELD(end_of(links, link, "from"), "node"),
                TPV_FIELD(link, "to"), TPV_FIELD(end_of(links, link, "to"), "node"),
                tpv_json_get_number(link, "value"), links->medians[crosses_nodes(links, link)]);
    tpv_page_put(page, TPV_INK_PLAIN, "  %zu of %zu links are below %.0f%% of the median (*)",
                 count, json_array_size(links->all), 100 * OUTLIER_SHARE);
    tpv_page_end_line(page);
}

static bool write_links(struct tpv_page *page, const char *name, const char *title)
{
    const struct links links = links_named(page->json, name);
    const bool any = json_array_size(links.all) > 0;

    if (any) {
        write_title(page, title);
        if (tpv_view_world(page->json) <= MAX_SIDE / 2)
            write_matrix(page, &links, NULL);
        else
            write_node_matrices(page, &links);
        write_outliers(page, &links);
    }
    json_decref(links.all);
    return any;
}

void tpv_page_matrix(struct tpv_page *page)
{
    if (write_links(page, "peer_copy_gbps", "GPU to GPU by rank: peer copies (GB/s)"))
        return;
    write_links(page, "pair_gbps", "GPU to GPU by rank: round trips (GB/s)");
    write_links(page, "pcie_pair_gbps", "GPU to GPU by rank: round trips over PCIe (GB/s)");
}
