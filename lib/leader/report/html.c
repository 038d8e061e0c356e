/* One page: the verdict and the culprits, a heat map of pairs, bandwidth by size, and the nodes. */
#include "leader/report/html.h"

#include "common/base/text.h"
#include "leader/report/formats.h"

#define MOST_FINDINGS 100
#define LONGEST_LIST 300

/* The shades run from light to dark, so that they read without colour too. */
static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'; img-src data:\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\"><link rel=\"icon\" href=\"data:,\">\n"
    "<style>\n"
    "body{font:15px/1.4 "
    "system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1240px;margin:1.5em "
    "auto;padding:0 1em}\n"
    "h1{font-size:1.6em;margin:0}h2{font-size:1.15em;margin:1.2em 0 .3em}p{margin:.3em 0}\n"
    "small,th{color:#566070}\n"
    ".pass{color:#17703a}.warn,.untested,.open{color:#8a5a00}.fail,.setup,.hardware{color:#b3201b}"
    "\n"
    ".finding{border-left:4px solid;padding:.1em .8em;margin:.6em "
    "0;overflow-wrap:anywhere}.finding p{color:#1c2430}\n"
    ".charts{display:flex;flex-wrap:wrap;gap:0 2em}.charts section{flex:0 1 590px}\n"
    "svg{max-width:100%;font-size:12px}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:14px}\n"
    "td,th{padding:.15em .6em;text-align:right;border-bottom:1px solid #e3e6ea}\n"
    "td:nth-child(-n+4),th:nth-child(-n+4){text-align:left;white-space:nowrap}thead{position:"
    "sticky;top:0;background:#fff}\n"
    ".s0{fill:#d3e8d8}.s1{fill:#f9dd8b;background:#f9dd8b}.s2{fill:#f2a154;background:#f2a154}\n"
    ".s3{fill:#d1452f;background:#d1452f;color:#fff}.s4{fill:#6b1020;background:#6b1020;color:#fff}"
    "td small{color:inherit;opacity:.65}\n"
    "</style>\n";

int tpv_html_shade(double share)
{
    return (share < 0.9) + (share < 0.75) + (share < 0.6) + (share < 0.3);
}

/* Writes start, which is markup, and then the text. */
static void put(FILE *out, const char *start, const char *text)
{
    fputs(start, out);
    tpv_write_escaped(out, text);
}

static void write_verdict(FILE *out, const struct tpv_report *report, int nodes)
{
    const char *verdict = tpv_verdict_name(report->verdict);

    fprintf(out,
            "<title>tp-validate: %s</title></head><body>\n<h1>tp-validate: <span "
            "class=\"%s\">%s</span></h1>\n",
            verdict, verdict, verdict);
    fprintf(out, "<p>%d rank%s tested, %d node%s listed. Level %s, %.1f s", report->world,
            report->world == 1 ? "" : "s", nodes, nodes == 1 ? "" : "s",
            tpv_level_name(report->level), report->seconds);
    if (report->job)
        fprintf(out, ", job %lld", report->job);
    if (*report->nccl.version)
        put(out, ", NCCL ", report->nccl.version);
    if (*report->time)
        put(out, ", ", report->time);
    if (*tpv_report_coverage(report).text)
        put(out, ". Coverage: ", tpv_report_coverage(report).text);
    fprintf(out, ".%s%s</p>\n",
            report->backend == TPV_BACKEND_HOST ? " <b>On CPUs only: no GPU was tested.</b>" : "",
            report->drill ? " <b>A fault was planted.</b>" : "");
}

static void write_finding(FILE *out, const struct tpv_finding *finding)
{
    const char *verdict = tpv_verdict_name(finding->verdict);

    fprintf(out, "<div class=\"finding %s\"><b>%s", verdict, verdict);
    if (finding->nodes.count)
        put(out, ": ", tpv_list_names(finding->nodes, LONGEST_LIST).text);
    put(out, "</b> <small>", finding->id ? tpv_ids[finding->id].name : finding->check);
    put(out, "</small><p>", finding->message);
    fputs(tpv_text_full_stop(finding->message), out);
    put(out, "</p><p><i>", finding->remedy);
    fputs("</i></p></div>\n", out);
}

static void write_rate(FILE *out, const struct tpv_node_rate *rate)
{
    const int shade = rate->value > 0 ? tpv_html_shade(rate->value / rate->median) : 0;

    fputs("<td", out);
    if (shade)
        fprintf(out, " class=\"s%d\"", shade);
    fputc('>', out);
    if (rate->value > 0)
        fprintf(out, "%.4g", rate->value);
    if (rate->expected > 0)
        fprintf(out, "<small> / %.4g</small>", rate->expected);
    fputs("</td>", out);
}

static void write_table(FILE *out, const struct tpv_report *report,
                        const struct tpv_ranking *ranking)
{
    fputs("<h2>Nodes, worst first</h2>\n<p><small>Each rate is that of the node's slowest GPU or "
          "port, with the rate to expect "
          "after it. Colours compare it with the median of like nodes.</small></p>\n"
          "<table><thead><tr><th>node</th><th>switch</th><th>verdict</th><th>finding</th><th>worst "
          "share of median</th>",
          out);
    for (int i = 0; i < ranking->ncolumns; i++) {
        put(out, "<th>", ranking->columns[i]);
        fputs("</th>", out);
    }
    fputs("</tr></thead><tbody>\n", out);
    TPV_FOR (each, ranking->rows) {
        const struct tpv_node_row *row = *each;
        const char *verdict = tpv_node_verdict(report, row);

        put(out, "<tr><td>", row->name);
        put(out, "</td><td>", row->leaf);
        fprintf(out, "</td><td class=\"%s\">%s</td><td>%s</td><td>", verdict, verdict,
                row->finding && row->finding->id ? tpv_ids[row->finding->id].name : "");
        if (row->worst >= 0)
            fprintf(out, "%.0f%%", 100 * tpv_worst_share(row));
        fputs("</td>", out);
        for (int i = 0; i < ranking->ncolumns; i++)
            write_rate(out, &row->rates[i]);
        fputs("</tr>\n", out);
    }
    fputs("</tbody></table>\n", out);
}

void tpv_write_html(FILE *out, const struct tpv_report *report)
{
    struct tpv_ranking ranking;

    if (tpv_rank_nodes(report, &ranking)) {
        fputs(head, out);
        write_verdict(out, report, ranking.rows.count);
        for (int i = 0; i < TPV_MIN(report->findings.count, MOST_FINDINGS); i++)
            write_finding(out, &report->findings.at[i]);
        if (report->findings.count > MOST_FINDINGS)
            fprintf(out, "<p>The JSON report has %d more findings.</p>\n",
                    report->findings.count - MOST_FINDINGS);
        fputs("<div class=\"charts\">\n", out);
        tpv_html_heat_map(out, report, &ranking);
        tpv_html_curve(out, report);
        fputs("</div>\n", out);
        write_table(out, report, &ranking);
        fputs("</body></html>\n", out);
    }
    tpv_map_free(&ranking.by_name);
}
