#include "rank/health/xid.h"

#include "common/base/util.h"

#include <ctype.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLEAN_UP 45
#define UNPLUGGED 54
#define NVLINK 74
#define OFF_THE_BUS 79
#define RECOVERY 154

struct range {
    unsigned first, last; /* last is 0 for a single code */
};

/* The grouping follows NVIDIA's catalogue of Xids. */
static const struct range fatal[] = { { 46 },  { 48 },  { 54 },  { 62 },       { 64 },
                                      { 74 },  { 79 },  { 95 },  { 109, 110 }, { 119, 120 },
                                      { 136 }, { 140 }, { 143 }, { 151 },      { 155, 156 },
                                      { 158 }, { 167 }, { 169 }, { 171, 173 } };

/* The application's own faults, and events that gpu-state judges by the state they leave. */
static const struct range harmless[] = {
    { 8 },   { 11 },       { 13, 14 }, { 25 },  { 31, 32 }, { 37, 41 },   { 43, 44 }, { 60 },
    { 63 },  { 66, 72 },   { 75, 77 }, { 80 },  { 82, 86 }, { 88, 89 },   { 92, 94 }, { 96, 108 },
    { 121 }, { 126, 135 }, { 137 },    { 139 }, { 141 },    { 152, 154 }, { 157 },    { 160, 162 },
};

/* An exception, a page fault, and the stop that follows either. */
static const struct range programs[] = { { 13 }, { 31 }, { 43 } };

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

bool tpv_xid_is_of_nvlink(unsigned code)
{
    return code == NVLINK || is_nvlink5(code);
}

/* "... on link 3(0x0, 0x0, 0x0, 0x0, 0x100000, 0x0, 0x0)". NVIDIA's catalogue says that these bits
 * of the first register can be ignored, and that those of the fifth tell of corrected errors. */
static bool has_only_benign_bits(const char *text)
{
    static const uint32_t benign[7] = {
        [0] = 1 | 1 << 23 | 1 << 30, [4] = 1 << 20 | 1 << 23 | 1 << 26 | 1 << 29
    };
    const char *at = strrchr(text, '(');
    bool any = false;

    for (size_t i = 0; i < TPV_COUNT(benign); i++) {
        char *end;

        if (!at || *at != (i ? ',' : '('))
            return false;

        const unsigned long long bits = strtoull(at + 1, &end, 16);
        if (end == at + 1 || (bits & ~(unsigned long long)benign[i]))
            return false;
        any |= bits != 0;
        at = end;
    }
    return any;
}

static enum tpv_xid_class classify(unsigned code, const char *text)
{
    /* Nonfatal wins, since the line also holds a process name that a user chose. */
    if (is_nvlink5(code))
        return strstr(text, "Fatal") && !strcasestr(text, "Nonfatal") ? TPV_XID_FATAL
                                                                      : TPV_XID_DOUBTFUL;
    if (code == NVLINK && has_only_benign_bits(text))
        return TPV_XID_DOUBTFUL;
    if (among(code, fatal, TPV_COUNT(fatal)))
        return TPV_XID_FATAL;
    return among(code, harmless, TPV_COUNT(harmless)) ? TPV_XID_HARMLESS : TPV_XID_DOUBTFUL;
}

const char *tpv_xid_meaning(unsigned code)
{
    static const char *const meanings[] = {
        [CLEAN_UP] = "clean-up after an earlier error or a killed process",
        [46] = "the GPU stopped processing",
        [48] = "double-bit ECC error",
        [UNPLUGGED] = "auxiliary power is not connected",
        [62] = "an internal microcontroller halted",
        [64] = "a row remap failed",
        [NVLINK] = "NVLink error",
        [OFF_THE_BUS] = "the GPU has fallen off the bus",
        [95] = "uncontained memory error",
        [109] = "a context switch timed out",
        [119] = "the GPU's firmware does not answer",
        [120] = "error in the GPU's firmware",
        [140] = "unrecovered ECC error",
        [143] = "the GPU failed to initialise",
        [151] = "a key rotation failed",
        [167] = "fatal PCIe time-out",
        [169] = "a security microcontroller halted",
        [171] = "uncorrectable DRAM error",
        [172] = "uncorrectable SRAM error",
        [173] = "fatal error on the link to the CPU",
    };

    if (code < TPV_COUNT(meanings) && meanings[code])
        return meanings[code];
    return is_nvlink5(code) ? "NVLink error" : "see NVIDIA's catalogue of Xids";
}

const char *tpv_xid_remedy(const struct tpv_xid *xid)
{
    if (xid->class != TPV_XID_FATAL)
        return "Read the kernel log around it, and watch whether it recurs.";
    if (xid->code == 151)
        return "Reboot the node.";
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

/* Its place in the log's list, or the list's length. */
static int find_recovery(const struct tpv_xid_log *log, const char *address)
{
    int i = 0;

    while (i < log->nrecoveries && strcmp(log->recoveries[i].address, address) != 0)
        i++;
    return i;
}

unsigned tpv_xid_of_program(const struct tpv_xid_log *log, const char *pci)
{
    char address[TPV_XID_ADDRESS];

    for (int i = 0; i < log->nprograms && take_address(pci, address); i++)
        if (strcmp(log->programs[i].address, address) == 0)
            return log->programs[i].code;
    return 0;
}

static void insert(struct tpv_xid_log *log, const char *pci, struct tpv_xid xid)
{
    struct tpv_xid *slightest = log->xids;

    if (!take_address(pci, xid.address))
        return;
    if (xid.fresh && among(xid.code, programs, TPV_COUNT(programs)) &&
        log->nprograms < TPV_MAX_RECOVERIES && !tpv_xid_of_program(log, pci))
        log->programs[log->nprograms++] = xid;
    if (xid.class == TPV_XID_HARMLESS)
        return;

    /* A recovery that is over says nothing of a later fault. */
    const int recovery = find_recovery(log, xid.address);
    if (xid.class == TPV_XID_FATAL && recovery < log->nrecoveries && log->recoveries[recovery].over)
        log->recoveries[recovery] = log->recoveries[--log->nrecoveries];

    for (struct tpv_xid *x = log->xids; x < log->xids + log->count; x++) {
        if (x->code == xid.code && gravity(x) == gravity(&xid) &&
            strcmp(x->address, xid.address) == 0) {
            *x = xid;
            return;
        }
        if (gravity(x) < gravity(slightest))
            slightest = x;
    }
    if (log->count < TPV_MAX_XIDS)
        log->xids[log->count++] = xid;
    else if (gravity(slightest) < gravity(&xid))
        *slightest = xid;
}

void tpv_xid_add_event(struct tpv_xid_log *log, const char *pci, unsigned code)
{
    char address[TPV_XID_ADDRESS];

    if (!take_address(pci, address))
        return;
    for (const struct tpv_xid *x = log->xids; x < log->xids + log->count; x++)
        if (x->fresh && x->code == code && strcmp(x->address, address) == 0)
            return;
    insert(log, pci, (struct tpv_xid){ .code = code, .class = classify(code, ""), .fresh = true });
}

static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)" */
static void note_recovery(struct tpv_xid_log *log, const char *address, const char *text)
{
    const int i = find_recovery(log, address);

    if (i == TPV_MAX_RECOVERIES || !strstr(text, "recovery action changed"))
        return;
    log->nrecoveries = TPV_MAX(log->nrecoveries, i + 1);
    memcpy(log->recoveries[i].address, address, TPV_XID_ADDRESS);
    log->recoveries[i].over = strstr(text, " to 0x0 ") != NULL;
}

/* A clean-up names its cause, which may have left the log since. It decides, unless it is an
 * NVLink's: those reach every GPU of a domain, and only their own line tells how grave they are. */
static unsigned cause_of_clean_up(const char *text)
{
    static const char words[] = "caused by previous Xid ";
    const char *cause = after(strstr(text, words), words);
    const unsigned code = cause ? (unsigned)TPV_MIN(strtoul(cause, NULL, 10), UINT_MAX) : 0;

    return code && !tpv_xid_is_of_nvlink(code) ? code : CLEAN_UP;
}

static void parse_xid(struct tpv_xid_log *log, const char *text, bool fresh)
{
    char address[TPV_XID_ADDRESS], *rest;

    text = take_address(after(text, "PCI:") ? text + 4 : text, address);
    text = after(text ? strchr(text, ')') : NULL, "): ");
    if (!text || !isdigit((unsigned char)*text))
        return;

    const unsigned long number = strtoul(text, &rest, 10);
    const unsigned code =
        number == CLEAN_UP ? cause_of_clean_up(rest) : (unsigned)TPV_MIN(number, UINT_MAX);
    if (number == RECOVERY)
        note_recovery(log, address, rest);
    insert(log, address,
           (struct tpv_xid){ .code = code, .class = classify(code, rest), .fresh = fresh });
}

/* "GPU 0000:29:00.0: GPU has fallen off the bus." The driver's probe says so in other words, which
 * may be spread over three records. */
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
        insert(log, log->subject,
               (struct tpv_xid){ .code = OFF_THE_BUS,
                                 .class = TPV_XID_FATAL,
                                 .fresh = fresh,
                                 .of_probe = strstr(text, "is not responding") != NULL });
}

void tpv_xid_parse(struct tpv_xid_log *log, const char *text, bool fresh)
{
    if (after(text, "Xid ("))
        parse_xid(log, after(text, "Xid ("), fresh);
    else
        parse_prose(log, text, fresh);
}

void tpv_xid_driver_loaded(struct tpv_xid_log *log)
{
    const int count = log->count;

    log->count = log->nrecoveries = 0;
    for (int i = 0; i < count; i++) {
        if (!log->xids[i].of_probe)
            continue;
        log->xids[log->count] = log->xids[i];
        log->xids[log->count++].of_probe = false;
    }
}

bool tpv_xid_recovery_was_asked(const struct tpv_xid_log *log, const struct tpv_xid *xid)
{
    return find_recovery(log, xid->address) < log->nrecoveries;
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
