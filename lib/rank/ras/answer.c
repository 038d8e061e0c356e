#include "rank/ras/answer.h"

#include "common/base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum section { OTHER, MISSING, ERRORS, COUNTS };

struct parser {
    struct tpv_ras_answer *answer;
    enum section section;
    struct tpv_ras_suspect group; /* what the last heading says of the ranks under it */
    bool listed;                  /* one of those has been seen */
};

/* Each of these gives NULL for NULL. */
static const char *after(const char *text, const char *words)
{
    const char *at = text ? strstr(text, words) : NULL;

    return at ? at + strlen(words) : NULL;
}

static long long number_at(const char *text, long long most)
{
    return text && *text >= '0' && *text <= '9' ? TPV_MIN(strtoll(text, NULL, 10), most) : -1;
}

static bool starts(const char *text, const char *words)
{
    return strncmp(text, words, strlen(words)) == 0;
}

static void copy_until(char *out, size_t size, const char *text, const char *end)
{
    const char *stop = text ? strstr(text, end) : NULL;

    tpv_text_copy(out, stop ? TPV_MIN(size, (size_t)(stop - text) + 1) : size, text);
    tpv_text_clean(out);
}

static bool is_same(const struct tpv_ras_suspect *a, const struct tpv_ras_suspect *b)
{
    return a->pid == b->pid && strcmp(a->address, b->address) == 0 &&
           (a->pid >= 0 || a->rank == b->rank);
}

static void keep(struct tpv_ras_answer *answer, const struct tpv_ras_suspect *suspect)
{
    struct tpv_ras_suspect *mildest = answer->suspects;

    for (struct tpv_ras_suspect *known = answer->suspects; known < answer->suspects + answer->count;
         known++) {
        if (is_same(known, suspect)) {
            if (suspect->trouble > known->trouble ||
                (suspect->trouble == known->trouble && known->rank < 0))
                *known = *suspect;
            return;
        }
        if (known->trouble < mildest->trouble)
            mildest = known;
    }
    if (answer->count < TPV_RAS_SUSPECTS)
        answer->suspects[answer->count++] = *suspect;
    else if (mildest->trouble < suspect->trouble)
        *mildest = *suspect;
}

static void keep_if_troubled(struct parser *p, const struct tpv_ras_suspect *suspect)
{
    if (p->section != OTHER &&
        (p->section != COUNTS || (suspect->launched >= 0 && suspect->launched < suspect->most)))
        keep(p->answer, suspect);
}

static void end_group(struct parser *p)
{
    if (p->group.ranks > 1 && !p->listed)
        keep_if_troubled(p, &p->group);
    p->group.ranks = 1;
    p->listed = false;
}

static long long launched_in(const char *line)
{
    return strstr(line, " not launched any ")
               ? 0
               : number_at(after(line, " launched up to operation "), LLONG_MAX);
}

/* The groups come in order of size, so the furthest is looked for first. */
static long long furthest(const char *rest)
{
    long long most = 0;
    char line[128];

    for (; rest && starts(rest, "  ") && !starts(rest, "  Communicator ");
         rest = after(rest, "\n")) {
        snprintf(line, sizeof line, "%.*s", (int)TPV_MIN(strcspn(rest, "\n"), sizeof line), rest);
        most = TPV_MAX(most, launched_in(line));
    }
    return most;
}

static void begin_section(struct parser *p, const char *line, const char *rest)
{
    const char *collective = after(line, "Communicator ranks have different ");

    end_group(p);
    p->group = (struct tpv_ras_suspect){ TPV_RAS_LOST, -1, -1, -1, 1 };
    p->section = OTHER;
    if (collective && strstr(collective, " operation counts")) {
        p->section = COUNTS;
        p->group.trouble = TPV_RAS_LAGS;
        p->group.most = furthest(rest);
        copy_until(p->group.what, sizeof p->group.what, collective, " ");
    } else if (strcmp(line, "DEAD") == 0 || strstr(line, "INCOMPLETE")) {
        p->section = MISSING;
    } else if (*line == '#' && strstr(line, " ERROR")) {
        p->section = ERRORS;
        p->group.trouble = TPV_RAS_FAILED;
    }
}

static void read_state(struct tpv_ras_suspect *suspect, const char *line)
{
    const char *error = after(line, " reported ");

    if (strstr(line, " launched "))
        suspect->launched = launched_in(line);
    if (error)
        copy_until(suspect->what, sizeof suspect->what, error, " -- ");
}

/* "Rank 2 ... -- GPU 0 (NVML 2) managed by process 7 on node A", or
 * "Process 7 on node A managing GPU 0". */
static void read_member(struct parser *p, const char *line)
{
    const char *nvml = after(line, "(NVML "), *gpu = after(line, " GPU ");
    struct tpv_ras_suspect suspect = p->group;

    suspect.ranks = 1;
    suspect.rank = (int)number_at(after(line, "  Rank "), INT_MAX);
    suspect.pid = (int)number_at(after(line, "rocess "), INT_MAX);
    suspect.gpu = (int)number_at(nvml ? nvml : gpu, INT_MAX);
    copy_until(suspect.address, sizeof suspect.address, after(line, " on node "), " ");
    read_state(&suspect, line);
    keep_if_troubled(p, &suspect);
}

static void read_line(struct parser *p, const char *line, const char *rest)
{
    if (!starts(line, "  ") || starts(line, "  Communicator ")) {
        begin_section(p, line, rest);
    } else if (strstr(line, " -- ") || starts(line, "  Process ")) {
        if (strstr(line, " has ") || strstr(line, " reported "))
            end_group(p);
        p->listed = true;
        read_member(p, line);
    } else if (strstr(line, " ranks have ") || strstr(line, " ranks reported ")) {
        end_group(p);
        p->group.ranks = (int)TPV_MAX(number_at(line + 2, INT_MAX), 1);
        read_state(&p->group, line);
    }
}

void tpv_ras_parse(char *text, struct tpv_ras_answer *out)
{
    struct parser p = { out };

    *out = (struct tpv_ras_answer){ .whole = strstr(text, "\nWarnings\n") != NULL };
    for (const char *line; (line = strsep(&text, "\n"));) {
        read_line(&p, line, text);
        for (; p.section == COUNTS && *line; line++)
            out->counts = (out->counts ^ (unsigned char)*line) * 0x100000001b3;
    }
    end_group(&p);
}

void tpv_ras_keep_lasting(const struct tpv_ras_answer *earlier, struct tpv_ras_answer *later)
{
    const int count = later->count;

    later->count = 0;
    for (const struct tpv_ras_suspect *now = later->suspects; now < later->suspects + count;
         now++) {
        bool lasted = false;

        for (int i = 0; i < earlier->count; i++)
            lasted |=
                is_same(&earlier->suspects[i], now) && earlier->suspects[i].trouble == now->trouble;
        if (lasted && (now->trouble != TPV_RAS_LAGS || earlier->counts == later->counts))
            later->suspects[later->count++] = *now;
    }
}
