/* The ranking of nodes: as a table for people, and as CSV. */
#include "leader/report/formats.h"

#include "leader/report/ranking.h"

#include <string.h>

static void write_row(FILE *out, const struct tpv_report *report, const struct tpv_ranking *ranking,
                      const struct tpv_node_row *row, int width)
{
    fprintf(out, "%-*s  %-8s", width, row->name, tpv_node_verdict(report, row));
    if (row->worst >= 0) {
        const struct tpv_node_rate *rate = &row->rates[row->worst];

        fprintf(out, "  %-18s%9.4g%9.4g%5.0f%%", ranking->columns[row->worst], rate->value,
                rate->median, 100 * tpv_worst_share(row));
        if (rate->expected > 0)
            fprintf(out, "%10.4g", rate->expected);
        else
            fprintf(out, "%10s", "-");
    } else {
        fprintf(out, "  %-18s%9s%9s%6s%10s", "-", "-", "-", "-", "-");
    }
    if (row->finding)
        fprintf(out, "  %s",
                row->finding->id ? tpv_ids[row->finding->id].name : row->finding->check);
    fputc('\n', out);
}

void tpv_write_nodes(FILE *out, const struct tpv_report *report)
{
    struct tpv_ranking ranking;
    int width = (int)strlen("node");

    if (tpv_rank_nodes(report, &ranking)) {
        TPV_FOR (row, ranking.rows)
            width = TPV_MAX(width, (int)strlen((*row)->name));
        fprintf(out, "%-*s  %-8s  %-18s%9s%9s%6s%10s  %s\n", width, "node", "verdict", "worst rate",
                "value", "median", "share", "expected", "finding");
        TPV_FOR (row, ranking.rows)
            write_row(out, report, &ranking, *row, width);
        fputc('\n', out);
        tpv_write_brief(out, report);
    }
    tpv_map_free(&ranking.by_name);
}

/* An apostrophe keeps a spreadsheet from taking text for a formula or a number. */
static void write_cell(FILE *out, const char *text)
{
    const char *first = text + strspn(text, " ");

    fputc('"', out);
    if (*first && strchr("=+-@0123456789", *first))
        fputc('\'', out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs("\",", out);
}

static void write_number(FILE *out, double value)
{
    fputc(',', out);
    if (value > 0)
        fprintf(out, "%.6g", value);
}

void tpv_write_csv(FILE *out, const struct tpv_report *report)
{
    struct tpv_ranking ranking;

    if (!tpv_rank_nodes(report, &ranking)) {
        tpv_map_free(&ranking.by_name);
        return;
    }
    fputs("node,switch,gpu,verdict,finding,message,worst_rate,worst_percent", out);
    fputs(",timed_node_pairs,node_pairs", out);
    for (int i = 0; i < ranking.ncolumns; i++) {
        static const char *const prefixes[] = { "", "median_", "expected_" };

        /* A stored report may have any names. */
        for (size_t k = 0; k < TPV_COUNT(prefixes); k++)
            fprintf(out, ",%s%.*s", prefixes[k],
                    (int)strspn(ranking.columns[i], "abcdefghijklmnopqrstuvwxyz0123456789_"),
                    ranking.columns[i]);
    }
    fputs("\r\n", out);
    TPV_FOR (each, ranking.rows) {
        const struct tpv_node_row *row = *each;

        write_cell(out, row->name);
        write_cell(out, row->leaf);
        write_cell(out, row->model);
        write_cell(out, tpv_node_verdict(report, row));
        write_cell(out, row->finding && row->finding->id ? tpv_ids[row->finding->id].name : "");
        write_cell(out, row->finding ? row->finding->message : "");
        write_cell(out, row->worst < 0 ? "" : ranking.columns[row->worst]);
        if (row->worst >= 0)
            fprintf(out, "%.1f", 100 * tpv_worst_share(row));
        if (report->coverage.known)
            fprintf(out, ",%lld,%lld", report->coverage.timed_pairs, report->coverage.node_pairs);
        else
            fputs(",,", out);
        for (int i = 0; i < ranking.ncolumns; i++) {
            write_number(out, row->rates[i].value);
            write_number(out, row->rates[i].median);
            write_number(out, row->rates[i].expected);
        }
        fputs("\r\n", out);
    }
    tpv_map_free(&ranking.by_name);
}
