#include "rank/health/xid.h"

#include "common/base/clock.h"
#include "common/base/util.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OFF_THE_BUS 79
#define UNPLUGGED 54
#define RECORD_BYTES 8192
#define MAX_READS 1000000

/* The log's clock drifts from ours. A time further ahead than this says nothing of its age. */
#define MAX_DRIFT 300

struct range {
    unsigned first, last; /* last is 0 for a single code */
};

/* The grouping follows NVIDIA's catalogue of Xids. */
static const struct range fatal[] = { { 46 },  { 48 },  { 54 },  { 62 },       { 64 },
                                      { 74 },  { 79 },  { 95 },  { 109, 110 }, { 119, 120 },
                                      { 136 }, { 140 }, { 143 }, { 155, 156 }, { 158 } };

/* The application's own faults, and events that gpu-state judges by the state they leave. */
static const struct range harmless[] = {
    { 8 },   { 11 },       { 13, 14 }, { 25 },  { 31, 32 }, { 37, 41 },   { 43, 44 }, { 60 },
    { 63 },  { 66, 72 },   { 75, 77 }, { 80 },  { 82, 86 }, { 88, 89 },   { 92, 94 }, { 96, 108 },
    { 121 }, { 126, 135 }, { 137 },    { 139 }, { 141 },    { 152, 154 }, { 157 },    { 160, 161 },
};

static bool among(unsigned code, const struct range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code >= ranges[i].first && code <= TPV_MAX(ranges[i].first, ranges[i].last))
            return true;
    return false;
}

static bool is_nvlink5(unsigned code)
{
    return code >= 144 && code <= 150;
}

static enum tpv_xid_class classify(unsigned code, const char *text)
{
    /* Nonfatal wins, since the line also holds a process name that a user chose. */
    if (is_nvlink5(code))
        return strstr(text, "Fatal") && !strcasestr(text, "Nonfatal") ? TPV_XID_FATAL
                                                                      : TPV_XID_DOUBTFUL;
    if (among(code, fatal, TPV_COUNT(fatal)))
        return TPV_XID_FATAL;
    return among(code, harmless, TPV_COUNT(harmless)) ? TPV_XID_HARMLESS : TPV_XID_DOUBTFUL;
}

const char *tpv_xid_meaning(unsigned code)
{
    static const char *const meanings[] = {
        [45] = "clean-up after an earlier error or a killed process",
        [46] = "the GPU stopped processing",
        [48] = "double-bit ECC error",
        [UNPLUGGED] = "auxiliary power is not connected",
        [62] = "an internal microcontroller halted",
        [64] = "a row remap failed",
        [74] = "NVLink error",
        [OFF_THE_BUS] = "the GPU has fallen off the bus",
        [95] = "uncontained memory error",
        [109] = "a context switch timed out",
        [119] = "the GPU's firmware does not answer",
        [120] = "error in the GPU's firmware",
        [140] = "unrecovered ECC error",
        [143] = "the GPU failed to initialise",
    };

    if (code < TPV_COUNT(meanings) && meanings[code])
        return meanings[code];
    return is_nvlink5(code) ? "NVLink error" : "see NVIDIA's catalogue of Xids";
}

const char *tpv_xid_remedy(const struct tpv_xid *xid)
{
    if (xid->class != TPV_XID_FATAL)
        return "Read the kernel log around it, and watch whether it recurs.";
    if (xid->code == OFF_THE_BUS)
        return "Reboot the node, and reseat the GPU if it recurs.";
    return xid->code == UNPLUGGED ? "Check the GPU's power cables."
                                  : "Reset the GPU, and run tp-validate again.";
}

/* Rewrites "00000000:9B:00.0" as "0000:9b:00". Returns what follows it, or NULL. */
static const char *take_address(const char *text, char out[TPV_XID_ADDRESS])
{
    static const unsigned long limits[] = { 0xffffffff, 0xff, 0x1f };
    unsigned long parts[3];
    char *end = NULL;

    for (int i = 0; i < 3; i++) {
        if (!isxdigit((unsigned char)*text))
            return NULL;
        parts[i] = strtoul(text, &end, 16);
        if (parts[i] > limits[i] || (i < 2 && *end != ':'))
            return NULL;
        text = end + 1;
    }
    snprintf(out, TPV_XID_ADDRESS, "%04lx:%02lx:%02lx", parts[0], parts[1], parts[2]);
    return end;
}

static int gravity(const struct tpv_xid *xid)
{
    return 4 * (int)xid->class + 2 * xid->fresh + (xid->code == OFF_THE_BUS);
}

void tpv_xid_add(struct tpv_xid_log *log, const char *pci, unsigned code, const char *text,
                 bool fresh)
{
    struct tpv_xid xid = { .code = code, .class = classify(code, text), .fresh = fresh };
    struct tpv_xid *slightest = log->xids;

    if (xid.class == TPV_XID_HARMLESS || !take_address(pci, xid.address))
        return;
    for (struct tpv_xid *x = log->xids; x < log->xids + log->count; x++) {
        if (x->code == code && gravity(x) == gravity(&xid) && strcmp(x->address, xid.address) == 0)
            return;
        if (gravity(x) < gravity(slightest))
            slightest = x;
    }
    if (log->count < TPV_MAX_XIDS)
        log->xids[log->count++] = xid;
    else if (gravity(slightest) < gravity(&xid))
        *slightest = xid;
}

static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* The message behind "6,1234,5678901,-;" or "[  5.678901] " or "[Sun Feb 23 16:24:18 2025] ". */
static const char *take_time(const struct tpv_xid_log *log, const char *line, bool *fresh)
{
    const char *end = strchr(line, *line == '[' ? ']' : ';');
    const char *comma = strchr(line, ',');
    double seconds = NAN;
    char *stop;

    *fresh = true;
    if (!end || (*line != '[' && !isdigit((unsigned char)*line)))
        return line;
    if (*line == '[') {
        const double number = strtod(line + 1, &stop);

        seconds = stop == end ? number : NAN;
    } else if (comma && (comma = strchr(comma + 1, ',')) && comma < end) {
        seconds = strtod(comma + 1, NULL) / 1e6;
    }
    *fresh = isnan(seconds) || (seconds >= log->since && seconds <= log->until);
    return end + 1 + (end[1] == ' ');
}

static void parse_xid(struct tpv_xid_log *log, const char *text, bool fresh)
{
    char address[TPV_XID_ADDRESS], *rest;

    text = take_address(after(text, "PCI:") ? text + 4 : text, address);
    text = after(text ? strchr(text, ')') : NULL, "): ");
    if (!text || !isdigit((unsigned char)*text))
        return;

    const unsigned long code = strtoul(text, &rest, 10);
    tpv_xid_add(log, address, (unsigned)TPV_MIN(code, UINT_MAX), rest, fresh);
}

/* "GPU 0000:29:00.0: GPU has fallen off the bus." may also be spread over three records. */
static void parse_prose(struct tpv_xid_log *log, const char *text, bool fresh)
{
    static const char *const openings[] = { "GPU ", "GPU at ", "The NVIDIA GPU " };
    bool goes_on = after(text, "(PCI ID") || after(text, "fallen off");

    for (size_t i = 0; i < TPV_COUNT(openings); i++)
        if (after(text, openings[i]) && take_address(after(text, openings[i]), log->subject))
            goes_on = true;
    if (!goes_on)
        *log->subject = '\0';
    else if (strstr(text, "fallen off the bus"))
        tpv_xid_add(log, log->subject, OFF_THE_BUS, "", fresh);
}

void tpv_xid_parse(struct tpv_xid_log *log, const char *line)
{
    bool fresh;
    /* Only the start of a message is trusted: users choose names that appear further on. */
    const char *text = after(take_time(log, line, &fresh), "NVRM: ");

    if (!text)
        return;
    if (after(text, "loading NVIDIA UNIX"))
        log->count = 0;
    else if (after(text, "Xid ("))
        parse_xid(log, after(text, "Xid ("), fresh);
    else
        parse_prose(log, text, fresh);
}

void tpv_xid_begin(struct tpv_xid_log *log, double since)
{
    *log = (struct tpv_xid_log){ .since = since, .until = tpv_now() + MAX_DRIFT };
}

int tpv_xid_open(const char *sysroot)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/dev/kmsg", sysroot);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Parses the whole lines, and returns the length of the rest, which it moves to the front. */
static size_t parse_lines(struct tpv_xid_log *log, char *buffer, size_t used)
{
    char *line = buffer, *end;

    for (; (end = memchr(line, '\n', used - (size_t)(line - buffer))); line = end + 1) {
        *end = '\0';
        tpv_xid_parse(log, line);
    }
    used = TPV_MIN(used - (size_t)(line - buffer), RECORD_BYTES);
    memmove(buffer, line, used);
    return used;
}

void tpv_xid_read(struct tpv_xid_log *log, int fd)
{
    char buffer[2 * RECORD_BYTES + 1];
    size_t used = 0;

    /* The count ends a log that grows as fast as it is read. EPIPE tells of overwritten records. */
    for (int i = 0; i < MAX_READS; i++) {
        const ssize_t got = read(fd, buffer + used, RECORD_BYTES);

        if (got > 0)
            used = parse_lines(log, buffer, used + (size_t)got);
        else if (got == 0 || (errno != EPIPE && errno != EINTR))
            break;
    }
    buffer[used] = '\0';
    tpv_xid_parse(log, buffer);
    /* Whatever comes later is new, whatever its time says. */
    log->since = -INFINITY;
    log->until = INFINITY;
}

const struct tpv_xid *tpv_xid_gravest(const struct tpv_xid_log *log, const char *pci)
{
    const struct tpv_xid *gravest = NULL;
    char address[TPV_XID_ADDRESS];

    if (pci && !take_address(pci, address))
        return NULL;
    for (const struct tpv_xid *x = log->xids; x < log->xids + log->count; x++)
        if ((!pci || strcmp(x->address, address) == 0) &&
            (!gravest || gravity(x) > gravity(gravest)))
            gravest = x;
    return gravest;
}
