/* The types of option that hold a list. */
#include "common/base/text.h"
#include "common/config/drill.h"
#include "common/config/numbers.h"
#include "common/config/options.h"

#include <string.h>

#define WORD_SEPARATORS ", \t"
#define DEVICE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"

const char *tpv_check_word(size_t index)
{
    return index < (size_t)TPV_CHECK_COUNT ? tpv_catalog[index].name : NULL;
}

static int parse_checks(const struct tpv_option *option, char *text, void *field,
                        struct tpv_refusal *why)
{
    (void)option;
    for (const char *name; (name = tpv_next_item(&text, WORD_SEPARATORS));) {
        const int index = tpv_word_choose(tpv_check_word, "check", name, why);

        if (index < 0)
            return -1;
        *(tpv_check_set *)field |= TPV_CHECK_BIT(index);
    }
    return 0;
}

static void show_checks(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    (void)option;
    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if (*(const tpv_check_set *)field & TPV_CHECK_BIT(i))
            tpv_text_append(out, size, "%s%s", *out ? "," : "", tpv_catalog[i].name);
}

static void clear_checks(void *field)
{
    *(tpv_check_set *)field = 0;
}

const struct tpv_type tpv_type_checks = { parse_checks, show_checks, clear_checks };

static int parse_drills(const struct tpv_option *option, char *text, void *field,
                        struct tpv_refusal *why)
{
    struct tpv_settings *settings = field;

    (void)option;
    for (char *drill; (drill = tpv_next_item(&text, ";")); settings->ndrills++) {
        if (settings->ndrills == TPV_MAX_DRILLS)
            return tpv_refuse(why, "a run takes at most %d drills", TPV_MAX_DRILLS);
        if (tpv_drill_parse(drill, &settings->drills[settings->ndrills], why) < 0)
            return -1;
    }
    return 0;
}

static void show_drills(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    const struct tpv_settings *settings = field;

    (void)option;
    for (int i = 0; i < settings->ndrills; i++) {
        if (i)
            tpv_text_append(out, size, ";");
        tpv_drill_show(&settings->drills[i], out, size);
    }
}

static void clear_drills(void *field)
{
    ((struct tpv_settings *)field)->ndrills = 0;
}

const struct tpv_type tpv_type_drills = { parse_drills, show_drills, clear_drills };

/* Ports are kept as text: NAME:VALUE, joined by commas. */

static void drop_entry(char *list, const char *name)
{
    for (char *entry = list; *entry; entry += *entry == ',') {
        char *end = entry + strcspn(entry, ",");

        if (strcspn(entry, ":,") == strlen(name) && strncmp(entry, name, strlen(name)) == 0) {
            if (*end)
                memmove(entry, end + 1, strlen(end));
            else
                entry[entry == list ? 0 : -1] = '\0';
            return;
        }
        entry = end;
    }
}

/* Replaces an earlier entry of that name. */
static int put_entry(char *list, const char *name, const char *value, struct tpv_refusal *why)
{
    drop_entry(list, name);
    if (strlen(list) + !!*list + strlen(name) + 1 + strlen(value) >= TPV_MAX_LIST)
        return tpv_refuse(why, "the list is longer than %d bytes", TPV_MAX_LIST - 1);
    tpv_text_append(list, TPV_MAX_LIST, "%s%s:%s", *list ? "," : "", name, value);
    return 0;
}

static void show_entries(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    tpv_type_text.show(option, field, out, size);
}

static void clear_entries(void *field)
{
    *(char *)field = '\0';
}

TPV_VOCABULARY(rate_units, "g", "gb", "gbps", "gb/s", "gb/sec", "gbit/s")

static int parse_ports(const struct tpv_option *option, char *text, void *field,
                       struct tpv_refusal *why)
{
    (void)option;
    for (char *device; (device = tpv_next_item(&text, ","));) {
        const char *rate = tpv_cut(device, ":=");
        double gbps;

        if (!rate || !*device || device[strspn(device, DEVICE_LETTERS)])
            return tpv_refuse(why, "%s is not a device with its rate in Gb/s, such as mlx5_0:400",
                              TPV_QUOTED(device));
        if (tpv_parse_decimal(rate, rate_units, &gbps, why) < 0 ||
            put_entry(field, device, TPV_DECIMAL(gbps), why) < 0)
            return -1;
    }
    return 0;
}

const struct tpv_type tpv_type_ports = { parse_ports, show_entries, clear_entries };

TPV_VOCABULARY(threshold_units, "%")

const char *tpv_threshold_word(size_t index)
{
    return index < TPV_THRESHOLD_COUNT ? tpv_threshold_name((enum tpv_threshold)index) : NULL;
}

static int parse_thresholds(const struct tpv_option *option, char *text, void *field,
                            struct tpv_refusal *why)
{
    struct tpv_thresholds *list = field;

    for (char *name; (name = tpv_next_item(&text, ","));) {
        const char *number = tpv_cut(name, ":=");
        const int index = tpv_word_choose(option->words, "threshold", name, why);
        int kept = 0;
        double value;

        if (index < 0)
            return -1;
        if (!number)
            return tpv_refuse(why, "%s needs a value, as in %s:50", name, name);
        if (tpv_parse_decimal(number, threshold_units, &value, why) < 0)
            return -1;
        for (int i = 0; i < list->count; i++)
            if ((int)list->set[i].which != index)
                list->set[kept++] = list->set[i];
        list->set[kept].which = (enum tpv_threshold)index;
        list->set[kept].value = value;
        list->count = kept + 1;
    }
    return 0;
}

static void show_thresholds(const struct tpv_option *option, const void *field, char *out,
                            size_t size)
{
    const struct tpv_thresholds *list = field;

    (void)option;
    for (int i = 0; i < list->count; i++)
        tpv_text_append(out, size, "%s%s:%s", i ? "," : "", tpv_threshold_name(list->set[i].which),
                        TPV_DECIMAL(list->set[i].value));
}

static void clear_thresholds(void *field)
{
    ((struct tpv_thresholds *)field)->count = 0;
}

const struct tpv_type tpv_type_thresholds = { parse_thresholds, show_thresholds, clear_thresholds };

const char *tpv_id_word(size_t index)
{
    return index + 1 < TPV_ID_COUNT ? tpv_ids[index + 1].name : NULL;
}

int tpv_id_choose(const char *name, enum tpv_id *out, struct tpv_refusal *why)
{
    size_t slips;

    *out = (enum tpv_id)(tpv_word_find(tpv_id_word, name) + 1);
    if (*out != TPV_ID_NONE)
        return 0;
    return tpv_refuse(why,
                      "unknown finding %s; the nearest is '%s'. tp-validate findings lists them",
                      TPV_QUOTED(name), tpv_word_nearest(tpv_id_word, name, &slips));
}

static int parse_waivers(const struct tpv_option *option, char *text, void *field,
                         struct tpv_refusal *why)
{
    struct tpv_waivers *list = field;

    (void)option;
    for (const char *name; (name = tpv_next_item(&text, WORD_SEPARATORS));) {
        enum tpv_id id;
        int kept = 0;

        if (tpv_id_choose(name, &id, why) < 0)
            return -1;
        for (int i = 0; i < list->count; i++)
            if (list->ids[i] != id)
                list->ids[kept++] = list->ids[i];
        list->ids[kept] = id;
        list->count = kept + 1;
    }
    return 0;
}

static void show_waivers(const struct tpv_option *option, const void *field, char *out, size_t size)
{
    const struct tpv_waivers *list = field;

    (void)option;
    for (int i = 0; i < list->count; i++)
        tpv_text_append(out, size, "%s%s", i ? "," : "", tpv_ids[list->ids[i]].name);
}

static void clear_waivers(void *field)
{
    ((struct tpv_waivers *)field)->count = 0;
}

const struct tpv_type tpv_type_waivers = { parse_waivers, show_waivers, clear_waivers };
