#include "common/config/drill.h"

#include "common/base/text.h"
#include "common/config/numbers.h"
#include "common/config/options.h"

#include <inttypes.h>
#include <string.h>

#define DEFAULT_DELAY 0.02

enum parameter {
    RANK,
    NODE,
    ONCE,
    UNLESS,
    PEER,
    MIN_BYTES,
    COLLECTIVE,
    OPERATOR,
    ACROSS,
    DELAY,
    SM_UNIT,
    SM
};

TPV_VOCABULARY(parameters, "rank", "node", "once", "unless", "peer", "min-bytes", "collective",
               "operator", "across-nodes", "delay", "unit", "sm")
TPV_VOCABULARY(kinds, "corrupt", "memory", "hang", "crash", "slow", "compute")
TPV_VOCABULARY(collectives, "allreduce", "allgather", "reducescatter", "broadcast", "alltoall",
               "sendrecv")
TPV_VOCABULARY(operators, "sum", "prod", "min", "max")

const char *tpv_drill_word(size_t index)
{
    return kinds(index);
}

const char *tpv_unit_word(size_t unit)
{
    static const char *const words[] = {
#define UNIT(symbol, name, gives) name,
#include "common/catalog/units.def"
#undef UNIT
        "all"
    };

    return unit < TPV_COUNT(words) ? words[unit] : NULL;
}

static int parse_rank(const char *text, int *rank, struct tpv_refusal *why)
{
    uint64_t value;

    if (tpv_parse_count(text, 0, TPV_MAX_RANKS - 1, &value, why) < 0)
        return -1;
    *rank = (int)value;
    return 0;
}

static int parse_name(const char *text, char out[TPV_MAX_NAME], struct tpv_refusal *why)
{
    if (strlen(text) >= TPV_MAX_NAME)
        return tpv_refuse(why, "%s is longer than %d bytes", TPV_QUOTED(text), TPV_MAX_NAME - 1);
    tpv_text_copy(out, TPV_MAX_NAME, text);
    return 0;
}

static int parse_word(tpv_vocabulary *words, const char *kind, const char *text, char *out,
                      size_t size, struct tpv_refusal *why)
{
    const int index = tpv_word_choose(words, kind, text, why);

    if (index < 0)
        return -1;
    tpv_text_copy(out, size, words((size_t)index));
    return 0;
}

static int store(struct tpv_drill *drill, enum parameter which, const char *value,
                 struct tpv_refusal *why)
{
    switch (which) {
    case RANK:
        drill->rank = TPV_DRILL_ALL;
        return tpv_word_equal(value, "all") ? 0 : parse_rank(value, &drill->rank, why);
    case NODE:
        return parse_name(value, drill->node, why);
    case UNLESS:
        return parse_name(value, drill->unless, why);
    case PEER:
        return parse_rank(value, &drill->peer, why);
    case MIN_BYTES:
        return tpv_parse_size(value, &drill->min_bytes, why);
    case COLLECTIVE:
        return parse_word(collectives, "collective", value, drill->collective,
                          sizeof drill->collective, why);
    case OPERATOR:
        return parse_word(operators, "operator", value, drill->reduction, sizeof drill->reduction,
                          why);
    case DELAY:
        return tpv_parse_duration(value, &drill->delay, why);
    case SM_UNIT:
        drill->unit = tpv_word_choose(tpv_unit_word, "unit", value, why);
        return TPV_MIN(drill->unit, 0);
    case SM:
        return parse_rank(value, &drill->sm, why);
    case ONCE:
        drill->once = true;
        break;
    case ACROSS:
        drill->across_nodes = true;
        break;
    }
    return 0;
}

static bool applies(enum parameter which, enum tpv_drill_kind kind)
{
    if (which == DELAY)
        return kind == TPV_DRILL_SLOW;
    if (which == SM_UNIT || which == SM)
        return kind == TPV_DRILL_COMPUTE;

    /* From PEER on they select messages. */
    return (kind != TPV_DRILL_MEMORY && kind != TPV_DRILL_COMPUTE) || which < PEER;
}

static int parse_parameter(struct tpv_drill *drill, char *item, unsigned *seen,
                           struct tpv_refusal *why)
{
    const char *value = tpv_cut(item, "=");
    const int which = tpv_word_choose(parameters, "drill parameter", item, why);

    if (which < 0)
        return -1;

    const char *name = parameters((size_t)which);
    const bool bare = which == ONCE || which == ACROSS;
    if (!applies(which, drill->kind))
        return tpv_refuse(why, "%s does not apply to a %s drill", name, kinds(drill->kind));
    if (*seen & 1U << which)
        return tpv_refuse(why, "%s is given twice; separate drills with ';'", name);
    if (bare ? value != NULL : !value || !*value)
        return tpv_refuse(why, "%s %s", name, bare ? "takes no value" : "needs a value after '='");
    *seen |= 1U << which;
    if (store(drill, which, value ? value : "", why) < 0)
        return tpv_refuse(why, "%s: %s", name, why->text);
    return 0;
}

int tpv_drill_parse(char *text, struct tpv_drill *out, struct tpv_refusal *why)
{
    char *item = tpv_next_item(&text, ",");
    const int kind = tpv_word_choose(kinds, "drill", item ? item : "", why);
    unsigned seen = 0;

    if (kind < 0)
        return -1;
    *out = (struct tpv_drill){
        .kind = kind, .rank = TPV_DRILL_NONE, .peer = TPV_DRILL_NONE, .delay = DEFAULT_DELAY
    };
    while ((item = tpv_next_item(&text, ",")))
        if (parse_parameter(out, item, &seen, why) < 0)
            return -1;
    if ((out->rank == TPV_DRILL_NONE) == !*out->node)
        return tpv_refuse(why, "a drill needs either rank=R or node=NAME, as in %s,rank=1",
                          kinds(out->kind));
    if (out->peer >= 0 && out->peer == out->rank)
        return tpv_refuse(why, "rank and peer are both %d, but a link has two ends", out->peer);
    return 0;
}

void tpv_drill_show(const struct tpv_drill *drill, char *out, size_t size)
{
    tpv_text_append(out, size, "%s", kinds(drill->kind));
    if (*drill->node)
        tpv_text_append(out, size, ",node=%s", drill->node);
    else if (drill->rank == TPV_DRILL_ALL)
        tpv_text_append(out, size, ",rank=all");
    else
        tpv_text_append(out, size, ",rank=%d", drill->rank);
    if (drill->peer >= 0)
        tpv_text_append(out, size, ",peer=%d", drill->peer);
    if (drill->min_bytes)
        tpv_text_append(out, size, ",min-bytes=%" PRIu64, drill->min_bytes);
    if (*drill->collective)
        tpv_text_append(out, size, ",collective=%s", drill->collective);
    if (*drill->reduction)
        tpv_text_append(out, size, ",operator=%s", drill->reduction);
    if (drill->across_nodes)
        tpv_text_append(out, size, ",across-nodes");
    if (drill->once)
        tpv_text_append(out, size, ",once");
    if (*drill->unless)
        tpv_text_append(out, size, ",unless=%s", drill->unless);
    if (drill->kind == TPV_DRILL_COMPUTE)
        tpv_text_append(out, size, ",unit=%s,sm=%d", tpv_unit_word((size_t)drill->unit), drill->sm);
    if (drill->kind == TPV_DRILL_SLOW)
        tpv_text_append(out, size, ",delay=%s", TPV_DECIMAL(drill->delay));
}
