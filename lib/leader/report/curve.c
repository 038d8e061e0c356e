/* The all-reduce's bus bandwidth by size, against the curve to expect. */
#include "leader/report/html.h"

#include "common/base/text.h"

#include <math.h>
#include <string.h>

#define WIDTH 500
#define HEIGHT 300
#define MOST_SIZES 6

struct chart {
    const struct tpv_metrics *timings;
    double least, most; /* the logarithms of the sizes */
    double step, top;   /* of the rates */
};

static bool is_drawn(const struct tpv_timing *row)
{
    return strcmp(row->collective, "allreduce") == 0 && row->bytes > 0 && row->busbw_gbps > 0;
}

static double x_of(const struct chart *chart, double bytes)
{
    return WIDTH * (log2(bytes) - chart->least) / fmax(chart->most - chart->least, 1);
}

static double y_of(const struct chart *chart, double gbps)
{
    return HEIGHT * (1 - gbps / chart->top);
}

static void write_axes(FILE *out, const struct chart *chart)
{
    const int stride = (int)(chart->most - chart->least) / MOST_SIZES + 1;

    for (int i = 0; i <= lround(chart->top / chart->step); i++)
        fprintf(out,
                "<path stroke=\"#e3e6ea\" d=\"M0 %.1fh%d\"/><text text-anchor=\"end\" x=\"-6\" "
                "y=\"%.1f\">%g</text>\n",
                y_of(chart, i * chart->step), WIDTH, y_of(chart, i * chart->step) + 4,
                i * chart->step);
    for (int power = (int)chart->most; power >= chart->least; power -= stride)
        fprintf(out, "<text text-anchor=\"middle\" x=\"%.1f\" y=\"%d\">%s</text>\n",
                x_of(chart, exp2(power)), HEIGHT + 18, TPV_SIZE((size_t)exp2(power)));
}

static void write_line(FILE *out, const struct chart *chart, bool expected)
{
    fprintf(out, "<polyline fill=\"none\" stroke-width=\"2\" %s points=\"",
            expected ? "stroke=\"#566070\" stroke-dasharray=\"5 4\"" : "stroke=\"#1d5fb4\"");
    TPV_FOR (row, chart->timings->sizes)
        if (is_drawn(row) && (!expected || row->expected_gbps > 0))
            fprintf(out, "%.1f,%.1f ", x_of(chart, (double)row->bytes),
                    y_of(chart, expected ? row->expected_gbps : row->busbw_gbps));
    fputs("\"/>\n", out);
}

void tpv_html_curve(FILE *out, const struct tpv_report *report)
{
    struct chart chart = { tpv_report_timings(report), INFINITY };
    bool any_expected = false;

    TPV_FOR (row, chart.timings->sizes) {
        if (!is_drawn(row))
            continue;
        chart.least = fmin(chart.least, log2((double)row->bytes));
        chart.most = fmax(chart.most, log2((double)row->bytes));
        chart.top = fmax(chart.top, fmax(row->busbw_gbps, row->expected_gbps));
        any_expected |= row->expected_gbps > 0;
    }
    if (chart.top <= 0)
        return;
    chart.step = pow(10, floor(log10(chart.top)));
    chart.step /= chart.top < 2.5 * chart.step ? 2 : 1;
    chart.top = ceil(chart.top / chart.step) * chart.step;
    fprintf(
        out,
        "<section><h2>All-reduce by size</h2>\n<p><small>Bus bandwidth in GB/s. %s</small></p>\n"
        "<svg role=\"img\" aria-label=\"Bus bandwidth by size\" viewBox=\"-50 -12 %d %d\" "
        "width=\"%d\">\n",
        any_expected ? "The dashed line is what the links' own rates lead one to expect."
                     : "The links' own rates are not known.",
        WIDTH + 80, HEIGHT + 40, WIDTH + 80);
    write_axes(out, &chart);
    write_line(out, &chart, true);
    write_line(out, &chart, false);
    TPV_FOR (row, chart.timings->sizes)
        if (is_drawn(row))
            fprintf(out,
                    "<circle fill=\"#1d5fb4\" r=\"3.5\" cx=\"%.1f\" cy=\"%.1f\"><title>%s: %.4g "
                    "GB/s</title></circle>\n",
                    x_of(&chart, (double)row->bytes), y_of(&chart, row->busbw_gbps),
                    TPV_SIZE(row->bytes), row->busbw_gbps);
    fputs("</svg></section>\n", out);
}
