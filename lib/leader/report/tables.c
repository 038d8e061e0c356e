/* The tables of --verbose: bandwidth by size, each GPU's and port's rates, and the GPU-to-GPU
 * matrix. */
#include "leader/report/page.h"

#include "common/base/map.h"
#include "common/base/text.h"
#include "common/model/pairs.h"
#include "leader/report/ranking.h"

#include <stdlib.h>
#include <string.h>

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

static void write_expected(struct tpv_page *page, double rate)
{
    if (rate > 0)
        tpv_page_put(page, TPV_INK_PLAIN, "%10.4g", rate);
    else
        tpv_page_put(page, TPV_INK_PLAIN, "%10s", "-");
}

void tpv_page_sizes(struct tpv_page *page)
{
    const struct tpv_metrics *timings = tpv_report_timings(page->report);

    if (timings->sizes.count)
        write_title(
            page,
            "Bandwidth by size       size    time (us)  algbw (GB/s)  busbw (GB/s)  expected");
    TPV_FOR (row, timings->sizes) {
        tpv_page_put(page, TPV_INK_PLAIN, "  %-16s%10s%13.1f%14.3f%14.3f", row->collective,
                     TPV_SIZE(row->bytes), row->us, row->algbw_gbps, row->busbw_gbps);
        write_expected(page, row->expected_gbps);
        tpv_page_end_line(page);
    }
}

struct sample {
    double *at;
    int count;
};

void tpv_page_rates(struct tpv_page *page)
{
    struct tpv_map names = { 0 };

    TPV_FOR (rank, page->report->ranks)
        TPV_FOR (rate, rank->rates)
            tpv_map_at(&names, rate->name);
    if (names.count)
        write_title(page, "Rates of the GPUs                  least    median      most  expected");
    TPV_FOR_ENTRY (name, names) {
        struct sample values = { 0 }, expected = { 0 };

        TPV_FOR (rank, page->report->ranks) {
            if (tpv_rate_named(rank->rates, name->key))
                TPV_PUSH(&names.pool, values, tpv_rate_named(rank->rates, name->key)->value);
            if (tpv_rate_named(rank->expected, name->key))
                TPV_PUSH(&names.pool, expected, tpv_rate_named(rank->expected, name->key)->value);
        }
        if (!values.count)
            continue;

        const double median = tpv_median(values.at, values.count);
        const bool outlier = values.at[0] < OUTLIER_SHARE * median;
        tpv_page_put(page, TPV_INK_PLAIN, "  %-28s", name->key);
        tpv_page_put(page, outlier ? TPV_INK_BAD : TPV_INK_PLAIN, "%10.1f%c", values.at[0],
                     outlier ? '*' : ' ');
        tpv_page_put(page, TPV_INK_PLAIN, "%9.1f%10.1f", median, values.at[values.count - 1]);
        write_expected(page, tpv_median(expected.at, expected.count));
        tpv_page_end_line(page);
    }
    tpv_map_free(&names);
}

void tpv_page_ports(struct tpv_page *page)
{
    static const char *const routes[] = { "to itself, host memory", "to itself, GPU memory",
                                          "along the rail" };

    if (page->report->transfers.count)
        write_title(page, "RDMA writes (GB/s)                 least    median      most  expected");
    for (enum tpv_route route = TPV_ROUTE_HOST; route <= TPV_ROUTE_RAIL; route++) {
        struct sample values = { 0 }, expected = { 0 };
        struct tpv_pool pool = { 0 };

        TPV_FOR (transfer, page->report->transfers)
            if (transfer->route == route && TPV_PUSH(&pool, values, transfer->gbps))
                TPV_PUSH(&pool, expected, transfer->expected_gbps);

        const double median = tpv_median(values.at, values.count);
        if (values.count) {
            tpv_page_put(page, TPV_INK_PLAIN, "  %-28s%10.3g%10.3g%10.3g", routes[route],
                         values.at[0], median, values.at[values.count - 1]);
            write_expected(page, tpv_median(expected.at, expected.count));
            tpv_page_end_line(page);
        }
        tpv_pool_free(&pool);
    }
}

/* Links within a node and links between nodes each have their own median. */
struct links {
    const struct tpv_report *report;
    TPV_ARRAY(struct tpv_link_rate) all;
    double medians[2], expected[2];
};

static const char *node_of(const struct links *links, int rank)
{
    return tpv_report_rank(links->report, rank)->node;
}

static bool crosses_nodes(const struct links *links, const struct tpv_link_rate *link)
{
    return strcmp(node_of(links, link->from), node_of(links, link->to)) != 0;
}

static bool is_outlier(const struct links *links, const struct tpv_link_rate *link)
{
    return link->value < OUTLIER_SHARE * links->medians[crosses_nodes(links, link)];
}

static int place_of(const int *ranks, int count, int rank)
{
    while (count > 0 && ranks[count - 1] != rank)
        count--;
    return count - 1;
}

/* Of the ranks on a node, or of the whole job for NULL. */
static void write_matrix(struct tpv_page *page, const struct links *links, const char *node)
{
    const struct tpv_link_rate *cells[MAX_SIDE][MAX_SIDE] = { 0 };
    int ranks[MAX_SIDE], side = 0;
    bool any = false;

    for (int rank = 0; rank < links->report->ranks.count && side < MAX_SIDE; rank++)
        if (!node || strcmp(node_of(links, rank), node) == 0)
            ranks[side++] = rank;
    TPV_FOR (link, links->all) {
        const int from = place_of(ranks, side, link->from), to = place_of(ranks, side, link->to);

        if (from >= 0 && to >= 0) {
            cells[from][to] = link;
            any = true;
        }
    }
    if (!any)
        return;

    if (node)
        tpv_page_item(page, TPV_INK_PLAIN, "  node", "%s", node);
    tpv_page_put(page, TPV_INK_BOLD, "  from\\to");
    for (int to = 0; to < side; to++)
        tpv_page_put(page, TPV_INK_BOLD, "%7d ", ranks[to]);
    tpv_page_end_line(page);
    for (int from = 0; from < side; from++) {
        tpv_page_put(page, TPV_INK_BOLD, "  %-7d", ranks[from]);
        for (int to = 0; to < side; to++) {
            const struct tpv_link_rate *link = cells[from][to];
            const bool outlier = link && is_outlier(links, link);

            if (link)
                tpv_page_put(page, outlier ? TPV_INK_BAD : TPV_INK_PLAIN, "%7.*f%c",
                             link->value < 10 ? 2 : 1, link->value, outlier ? '*' : ' ');
            else
                tpv_page_put(page, TPV_INK_PLAIN, "%7s ", "-");
        }
        tpv_page_end_line(page);
    }
}

/* A large job shows the nodes that have an outlier, or else its first. */
static void write_node_matrices(struct tpv_page *page, const struct links *links)
{
    struct tpv_map shown = { 0 };

    TPV_FOR (link, links->all)
        if (is_outlier(links, link) && !crosses_nodes(links, link) && shown.count < MAX_MATRICES &&
            tpv_map_at(&shown, node_of(links, link->from))->value++ == 0)
            write_matrix(page, links, node_of(links, link->from));
    if (!shown.count)
        write_matrix(page, links, node_of(links, 0));
    tpv_map_free(&shown);
}

static void write_outliers(struct tpv_page *page, const struct links *links)
{
    int count = 0;

    TPV_FOR (link, links->all)
        if (is_outlier(links, link) && count++ < MAX_OUTLIERS)
            tpv_page_item(page, TPV_INK_BAD, "  *",
                          "rank %d on %s to rank %d on %s: %.2f, median %.2f", link->from,
                          node_of(links, link->from), link->to, node_of(links, link->to),
                          link->value, links->medians[crosses_nodes(links, link)]);
    tpv_page_put(page, TPV_INK_PLAIN, "  %d of %d links are below %.0f%% of the median (*)", count,
                 links->all.count, 100 * OUTLIER_SHARE);
    tpv_page_end_line(page);
    for (int across = 0; across < 2; across++)
        if (links->expected[across] > 0)
            tpv_page_item(page, TPV_INK_PLAIN, "  median",
                          "%.4g %s nodes, where %.4g are to be expected", links->medians[across],
                          across ? "between" : "within", links->expected[across]);
}

/* Returns whether there are links of that name. */
static bool write_links(struct tpv_page *page, const char *name, const char *title)
{
    struct links links = { page->report };
    struct sample values[2] = { 0 }, expected[2] = { 0 };
    struct tpv_pool pool = { 0 };

    TPV_FOR (link, page->report->links)
        if (strcmp(link->name, name) == 0 && link->from != link->to) {
            const bool across = crosses_nodes(&links, link);

            TPV_PUSH(&pool, links.all, *link);
            TPV_PUSH(&pool, values[across], link->value);
            TPV_PUSH(&pool, expected[across], link->expected);
        }
    for (int i = 0; i < 2; i++) {
        links.medians[i] = tpv_median(values[i].at, values[i].count);
        links.expected[i] = tpv_median(expected[i].at, expected[i].count);
    }
    if (links.all.count) {
        write_title(page, title);
        if (page->report->world <= MAX_SIDE / 2)
            write_matrix(page, &links, NULL);
        else
            write_node_matrices(page, &links);
        write_outliers(page, &links);
    }
    tpv_pool_free(&pool);
    return links.all.count > 0;
}

void tpv_page_matrix(struct tpv_page *page)
{
    if (write_links(page, "peer_copy_gbps", "GPU to GPU by rank: peer copies (GB/s)"))
        return;
    write_links(page, TPV_PAIR_RATE, "GPU to GPU by rank: round trips (GB/s)");
    write_links(page, TPV_PCIE_PAIR_RATE, "GPU to GPU by rank: round trips over PCIe (GB/s)");
}
