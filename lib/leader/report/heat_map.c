/* The round trips between nodes as a square, in which the nodes of a switch stand together. */
#include "leader/report/html.h"

#include "leader/report/formats.h"

#include <stdlib.h>
#include <string.h>

/* With more nodes than this, a cell stands for several pairs and shows the slowest. */
#define MOST_CELLS 128
#define MOST_LABELS 32
#define MOST_TIPS 512

#define SIDE 480.0
#define MARGIN 100

struct heat_map {
    const struct tpv_report *report;
    struct tpv_pool pool;
    TPV_ARRAY(const struct tpv_node_row *) nodes; /* in the square's order */
    int *place_of_rank;
    int per_cell, cells;
    double unit; /* a cell's side */
    double median;
    const struct tpv_link_rate **slowest; /* by row and column, above the diagonal */
};

static int compare_places(const void *untyped_a, const void *untyped_b)
{
    const struct tpv_node_row *a = *(struct tpv_node_row *const *)untyped_a,
                              *b = *(struct tpv_node_row *const *)untyped_b;
    const int order = strverscmp(a->leaf, b->leaf);

    return order ? order : strverscmp(a->name, b->name);
}

static bool place_nodes(struct heat_map *map, const struct tpv_ranking *ranking)
{
    const struct tpv_report *report = map->report;
    int *places = tpv_pool_alloc(&map->pool, (size_t)ranking->rows.count + 1, sizeof *places);

    map->place_of_rank = tpv_pool_alloc(&map->pool, (size_t)report->ranks.count + 1, sizeof(int));
    TPV_FOR (row, ranking->rows)
        TPV_PUSH(&map->pool, map->nodes, *row);
    if (map->pool.exhausted || map->nodes.count < 2)
        return false;
    qsort(map->nodes.at, (size_t)map->nodes.count, sizeof(struct tpv_node_row *), compare_places);
    for (int i = 0; i < map->nodes.count; i++)
        places[map->nodes.at[i]->order] = i;
    for (int rank = 0; rank < report->ranks.count; rank++) {
        const struct tpv_node_row *row =
            tpv_map_find(&ranking->by_name, report->ranks.at[rank].node)->data;

        map->place_of_rank[rank] = places[row->order];
    }
    map->per_cell = (map->nodes.count + MOST_CELLS - 1) / MOST_CELLS;
    map->cells = (map->nodes.count + map->per_cell - 1) / map->per_cell;
    map->unit = SIDE / map->cells;
    return true;
}

static bool fill_cells(struct heat_map *map)
{
    const unsigned ranks = (unsigned)map->report->ranks.count;
    TPV_ARRAY(double) rates = { 0 };

    map->slowest = tpv_pool_alloc(&map->pool, (size_t)map->cells * (size_t)map->cells,
                                  sizeof(struct tpv_link_rate *));
    TPV_FOR (link, map->report->links) {
        if (!map->slowest || (unsigned)link->from >= ranks || (unsigned)link->to >= ranks ||
            !(link->value > 0))
            continue;

        const int a = map->place_of_rank[link->from], b = map->place_of_rank[link->to];
        const struct tpv_link_rate **cell =
            &map->slowest[TPV_MIN(a, b) / map->per_cell * map->cells +
                          TPV_MAX(a, b) / map->per_cell];
        if (a == b)
            continue;
        TPV_PUSH(&map->pool, rates, link->value);
        if (!*cell || link->value < (*cell)->value)
            *cell = link;
    }
    map->median = tpv_median(rates.at, rates.count);
    return rates.count > 0;
}

static const struct tpv_link_rate *cell_at(const struct heat_map *map, int row, int column)
{
    return map->slowest[TPV_MIN(row, column) * map->cells + TPV_MAX(row, column)];
}

static int shade_at(const struct heat_map *map, int row, int column)
{
    const struct tpv_link_rate *link = column < map->cells ? cell_at(map, row, column) : NULL;

    return link ? tpv_html_shade(link->value / map->median) : -1;
}

/* One path for each shade, of runs along the rows. */
static void write_cells(FILE *out, const struct heat_map *map)
{
    for (int shade = 0; shade < TPV_SHADES; shade++) {
        fprintf(out, "<path class=\"s%d\" d=\"M0 0", shade);
        for (int row = 0; row < map->cells; row++) {
            for (int column = 0, run = 0; column <= map->cells; column++) {
                const bool within = shade_at(map, row, column) == shade;

                if (run && !within)
                    fprintf(out, "M%d %dh%dv1h-%dz\n", column - run, row, run, run);
                run = within ? run + 1 : 0;
            }
        }
        fputs("\"/>\n", out);
    }
}

/* What the pointer shows over a cell, for the slowest first. */
static void write_tips(FILE *out, const struct heat_map *map)
{
    int tips = 0;

    for (int shade = TPV_SHADES - 1; shade >= (map->cells > MOST_LABELS); shade--) {
        for (int i = 0; i < map->cells * map->cells && tips < MOST_TIPS; i++) {
            const struct tpv_link_rate *link = cell_at(map, i / map->cells, i % map->cells);

            if (shade_at(map, i / map->cells, i % map->cells) != shade)
                continue;
            fprintf(out,
                    "<rect x=\"%d\" y=\"%d\" width=\"1\" height=\"1\" fill-opacity=\"0\"><title>",
                    i % map->cells, i / map->cells);
            tpv_write_escaped(out, TPV_RANK(map->report, link->from));
            fputs(" and ", out);
            tpv_write_escaped(out, TPV_RANK(map->report, link->to));
            fprintf(out, ": %.4g GB/s</title></rect>\n", link->value);
            tips++;
        }
    }
}

/* Labels name nodes where all fit, and otherwise switches, or the nodes at intervals. */
static void write_labels(FILE *out, const struct heat_map *map)
{
    const double step = map->unit / map->per_cell, room = SIDE / MOST_LABELS;
    const bool by_leaf =
        map->nodes.count > MOST_LABELS && *map->nodes.at[map->nodes.count - 1]->leaf;
    double labelled = -SIDE, ruled = 0;

    for (int i = 0; i < map->nodes.count; i++) {
        const struct tpv_node_row *node = map->nodes.at[i];
        const bool new_leaf = i == 0 || strcmp(node->leaf, map->nodes.at[i - 1]->leaf) != 0;
        const double at = i * step, middle = at + (by_leaf ? room : TPV_MAX(step, room)) / 2 + 4;

        if (new_leaf && at - ruled > room / 3) {
            fprintf(out,
                    "<path stroke=\"#566070\" stroke-opacity=\".3\" d=\"M0 %.1fh%gM%.1f 0v%g\"/>\n",
                    at, SIDE, at, SIDE);
            ruled = at;
        }
        if ((by_leaf && !new_leaf) || at - labelled < room - 0.01)
            continue;
        labelled = at;
        fprintf(out, "<text text-anchor=\"end\" x=\"-4\" y=\"%.1f\">", middle);
        tpv_write_escaped(out, by_leaf ? node->leaf : node->name);
        fprintf(out,
                "</text><text text-anchor=\"end\" transform=\"rotate(-90)\" x=\"%g\" y=\"%.1f\">",
                -SIDE - 4, middle);
        tpv_write_escaped(out, by_leaf ? node->leaf : node->name);
        fputs("</text>\n", out);
    }
}

static void write_map(FILE *out, const struct heat_map *map)
{
    static const char *const legend[TPV_SHADES] = { "90% or more", "under 90%", "under 75%",
                                                    "under 60%", "under 30%" };

    fprintf(out,
            "<section><h2>Round trips between nodes</h2>\n<p><small>Each cell shows the slowest "
            "link between "
            "its nodes, against the median of %.4g GB/s. White ones were not timed.</small></p>\n"
            "<svg role=\"img\" aria-label=\"Heat map of pairs of nodes\" viewBox=\"%d -24 %g %g\" "
            "width=\"%g\">\n",
            map->median, -MARGIN, SIDE + MARGIN + 2, SIDE + MARGIN, SIDE + MARGIN + 2);
    for (int shade = 0; shade < TPV_SHADES; shade++)
        fprintf(out,
                "<rect class=\"s%d\" x=\"%d\" y=\"-20\" width=\"12\" height=\"12\"/><text x=\"%d\" "
                "y=\"-10\">%s</text>\n",
                shade, 100 * shade, 100 * shade + 16, legend[shade]);
    fprintf(out, "<g transform=\"scale(%g)\" shape-rendering=\"crispEdges\">\n", map->unit);
    write_cells(out, map);
    write_tips(out, map);
    fprintf(out, "</g><rect width=\"%g\" height=\"%g\" fill=\"none\" stroke=\"#566070\"/>\n", SIDE,
            SIDE);
    write_labels(out, map);
    fputs("</svg></section>\n", out);
}

void tpv_html_heat_map(FILE *out, const struct tpv_report *report,
                       const struct tpv_ranking *ranking)
{
    struct heat_map map = { report };

    if (place_nodes(&map, ranking) && fill_cells(&map))
        write_map(out, &map);
    tpv_pool_free(&map.pool);
}
