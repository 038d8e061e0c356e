/* tp-validate findings: the catalogue, and what the site has waived. */
#include "cmd/subcommand.h"

#include "common/base/text.h"
#include "common/config/options.h"
#include "common/handoff/protocol.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#define COLUMNS 80
#define MARGIN 9

static const struct {
    const char *word, *sentence;
} drains[] = {
    [TPV_DRAINS_NEVER] = { "never", "No." },
    [TPV_DRAINS_IF_HARDWARE] = { "if-hardware", "Yes, where the site's own test finds it with the "
                                                "verdict hardware." },
    [TPV_DRAINS_IF_LASTING] = { "if-lasting", "Yes, where the site's own test finds it twice, "
                                              "since no job could use the GPUs." },
    [TPV_DRAINS_ALWAYS] = { "always", "Yes, where the site's own test finds it." },
};

static void print_paragraph(const char *label, const char *text)
{
    for (; *text; label = "", text += *text == ' ') {
        const char *blank =
            strlen(text) > COLUMNS - MARGIN ? memrchr(text, ' ', COLUMNS - MARGIN) : NULL;
        const int length = (int)(blank ? (size_t)(blank - text) : strlen(text));

        printf("%-*s%.*s\n", MARGIN, label, length, text);
        text += length;
    }
}

static void explain(const struct tpv_id_entry *entry, bool waived)
{
    printf("%s\n", entry->name);
    print_paragraph("Meaning", entry->meaning);
    print_paragraph("Verdict", tpv_verdict_name(entry->verdict));
    print_paragraph("Drains", drains[entry->drains].sentence);
    print_paragraph("Remedy", entry->remedy);
    if (waived)
        print_paragraph("Waived", "The settings in force here turn it into a note.");
}

static json_t *to_json(const struct tpv_id_entry *entry, bool waived)
{
    return json_pack("{s:s, s:s, s:b, s:s, s:s, s:s, s:b}", "id", entry->name, "verdict",
                     tpv_verdict_name(entry->verdict), "drains", entry->drains != TPV_DRAINS_NEVER,
                     "drains_when", drains[entry->drains].word, "meaning", entry->meaning, "remedy",
                     entry->remedy, "waived", waived);
}

static int print(tpv_config *config, enum tpv_id only)
{
    json_t *list = strcmp(tpv_config_get(config, "format"), "json") == 0 ? json_array() : NULL;
    const char *waivers = tpv_config_get(config, "waive");

    for (enum tpv_id id = TPV_ID_NONE + 1; id < TPV_ID_COUNT; id++) {
        const struct tpv_id_entry *entry = &tpv_ids[id];
        const bool waived = tpv_text_lists(waivers, entry->name);

        if (only && id != only)
            continue;
        if (list)
            json_array_append_new(list, to_json(entry, waived));
        else if (only)
            explain(entry, waived);
        else
            printf("%-20s %-8s %-11s %s%s\n", entry->name, tpv_verdict_name(entry->verdict),
                   drains[entry->drains].word, waived ? "(waived) " : "", entry->meaning);
    }
    if (list) {
        json_dumpf(only ? json_array_get(list, 0) : list, stdout, JSON_INDENT(2));
        putchar('\n');
        json_decref(list);
    }
    return fflush(stdout) != 0;
}

int tpv_findings_run(const struct tpv_call *call)
{
    enum tpv_id only = TPV_ID_NONE;
    struct tpv_refusal why;

    if (call->operand && tpv_id_choose(call->operand, &only, &why) < 0)
        return tpv_refuse_call("%s", why.text);
    return print(call->config, only);
}
