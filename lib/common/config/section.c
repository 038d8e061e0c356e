#include "common/config/section.h"

#include "common/base/hostlist.h"
#include "common/base/node_name.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { NODE, PARTITION, PROLOG, JOB };
TPV_VOCABULARY(kinds, "node", "partition", "prolog", "job")

/* The nodes of a job must agree on all others. */
#define KEYS_OF_A_MACHINE                                                                          \
    "expect-gpus,expect-nvlinks,expect-ports,threshold,waive,sysroot,interface,nccl-library,"      \
    "nvml-library,inject,history"

static int lists_this_node(const char *list, struct tpv_refusal *why)
{
    struct tpv_strings names = { 0 };
    struct tpv_error err;
    char own[TPV_MAX_NAME];
    int listed = tpv_host_names(&names, list, &err);

    tpv_node_own_name(own, sizeof own);
    if (listed < 0)
        tpv_refusal_set(why, "%s is no host list: %s. %s", TPV_QUOTED(list), err.message,
                        err.remedy);
    for (int i = 0; listed == 0 && i < names.count; i++)
        listed = strcmp(names.list[i], own) == 0;
    tpv_strings_clear(&names);
    return listed;
}

static int lists_this_partition(char *list, struct tpv_refusal *why)
{
    const char *own = getenv("SLURM_JOB_PARTITION");
    bool listed = false;

    if (!*list)
        return tpv_refuse(why, "the section names no partition; write [partition NAME]");
    for (const char *name; (name = tpv_next_item(&list, ", \t"));)
        listed |= own && strcmp(name, own) == 0;
    return listed;
}

int tpv_section_open(struct tpv_section *section, char *header, const struct tpv_settings *settings,
                     struct tpv_refusal *why)
{
    char *word = tpv_trim(header), *rest = word, none[] = "";

    while (*rest && !tpv_blank_span(rest) && !strchr("=:", *rest))
        rest++;

    char *names = *rest ? tpv_trim(rest + TPV_MAX(tpv_blank_span(rest), 1)) : none;
    *rest = '\0';
    *section = (struct tpv_section){ .foreign = true };

    const int kind = tpv_word_choose(kinds, "section", word, why);
    if (kind >= PROLOG && *names)
        return tpv_refuse(why, "[%s] takes no name, and sections cannot be combined",
                          kinds((size_t)kind));

    const int ours = kind < 0            ? -1
                     : kind == NODE      ? lists_this_node(names, why)
                     : kind == PARTITION ? lists_this_partition(names, why)
                                         : (kind == PROLOG) == tpv_is_the_sites(settings);
    *section = (struct tpv_section){ .foreign = ours <= 0, .of_node = kind == NODE };
    return TPV_MIN(ours, 0);
}

bool tpv_section_counts(const struct tpv_section *section, const char *key,
                        const struct tpv_settings *settings)
{
    if (section->of_node && !settings->prolog && !tpv_text_lists(KEYS_OF_A_MACHINE, key))
        return false;
    return !section->foreign;
}
