#include "leader/report/page.h"

#include "common/base/text.h"

#include <stdarg.h>
#include <string.h>

#define ROOM (TPV_PAGE_COLUMNS - TPV_PAGE_MARGIN)

void tpv_page_put(struct tpv_page *page, enum tpv_ink ink, const char *format, ...)
{
    static const char *const codes[] = { "", "1", "32", "1;33", "1;31" };
    const bool inked = page->color && ink != TPV_INK_PLAIN;
    va_list args;

    if (inked)
        fprintf(page->out, "\033[%sm", codes[ink]);
    va_start(args, format);
    vfprintf(page->out, format, args);
    va_end(args);
    if (inked)
        fputs("\033[0m", page->out);
}

void tpv_page_end_line(struct tpv_page *page)
{
    fputc('\n', page->out);
    page->rows++;
}

void tpv_page_item(struct tpv_page *page, enum tpv_ink ink, const char *label, const char *format,
                   ...)
{
    char text[TPV_PAGE_LONGEST_ITEM];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tpv_text_shorten(text, sizeof text - 8);
    tpv_page_put(page, ink, "%-*s", TPV_PAGE_MARGIN, label);
    for (const char *rest = text; *rest;) {
        const size_t length = tpv_text_row(rest, ROOM);

        fwrite(rest, 1, length, page->out);
        page->rows += (int)((length + TPV_PAGE_MARGIN - 1) / TPV_PAGE_COLUMNS);
        rest += length + (rest[length] == ' ');
        if (!*rest)
            break;
        page->rows++;
        if (page->terminal)
            fprintf(page->out, "\n%*s", TPV_PAGE_MARGIN, "");
        else
            fputc(' ', page->out);
    }
    tpv_page_end_line(page);
}
