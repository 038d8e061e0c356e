#include "common/handoff/progress.h"

#include "common/base/clock.h"
#include "common/base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BAR_WIDTH 30
#define LINE_SECONDS 30

static bool is_smart(int fd)
{
    const char *term = getenv("TERM");

    return isatty(fd) && !(term && strcmp(term, "dumb") == 0);
}

bool tpv_shows_color(int fd)
{
    const char *no_color = getenv("NO_COLOR");

    return is_smart(fd) && !(no_color && *no_color);
}

static void draw_bar(const char *check, double done)
{
    char bar[BAR_WIDTH + 1] = "";

    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', (size_t)(done * BAR_WIDTH));
    fprintf(stderr, "\r%.32s [%s] %3.0f%%\033[K", check, bar, done * 100);
}

void tpv_meter_show(void *meter, const char *check, double done)
{
    struct tpv_meter *m = meter;

    done = done > 0 ? TPV_MIN(done, 1) : 0;
    if (is_smart(STDERR_FILENO)) {
        draw_bar(check, done);
        m->drawn = true;
    } else if (tpv_now() >= m->next_line) {
        /* No colon after the name: that marks summaries and findings. */
        fprintf(stderr, "tp-validate is running %s, %.0f%% done\n", check, done * 100);
        m->next_line = tpv_now() + LINE_SECONDS;
    }
}

void tpv_meter_tell(void *meter, const char *what)
{
    if (!is_smart(STDERR_FILENO))
        return;
    fprintf(stderr, "\rtp-validate is %.64s\033[K", what);
    ((struct tpv_meter *)meter)->drawn = true;
}

void tpv_meter_clear(struct tpv_meter *meter)
{
    if (meter->drawn)
        fputs("\r\033[K", stderr);
    meter->drawn = false;
}
