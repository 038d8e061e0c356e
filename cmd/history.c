/* tp-validate history: what was seen and done on some nodes, or the fleet's worst. */
#include "cmd/subcommand.h"

#include "common/base/apart.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/config/numbers.h"
#include "common/config/settings.h"
#include "common/history/store.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define READ_SECONDS 120.0
#define FLEET_DAYS 30
#define WORST_SHOWN 20

struct history_query {
    const char *folder;
    struct tpv_strings nodes;
    long long since;
    bool json;
};

struct record {
    struct tpv_pool pool;
    char *text;
    struct tpv_events events;
};

struct score {
    char node[TPV_MAX_NAME], id[48]; /* of its latest gravest finding */
    int runs, drains, verdicts[TPV_HARDWARE + 1];
    enum tpv_verdict gravest;
    long long time;
};

struct stamp {
    char text[32];
};

static struct stamp stamp_of(long long seconds)
{
    struct stamp stamp = { "" };
    struct tm utc;

    if (gmtime_r(&(time_t){ (time_t)seconds }, &utc))
        strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%SZ", &utc);
    return stamp;
}

static int record_load(struct record *record, const char *folder, const char *node,
                       struct tpv_error *err)
{
    size_t size;

    *record = (struct record){ .text = tpv_history_load(&(struct tpv_history_file){ folder, node },
                                                        &size, err) };
    if (!record->text)
        return -1;
    record->events = tpv_events_read(record->text, size, &record->pool);
    return 0;
}

static void record_clear(struct record *record)
{
    tpv_pool_free(&record->pool);
    free(record->text);
}

/* The text is the record's own, and may have been damaged. */
static void clean(const struct tpv_event *event)
{
    for (int i = 0; i < TPV_EVENT_FIELDS && event->fields[i]; i++)
        tpv_text_clean((char *)event->fields[i]);
}

static json_t *event_to_json(const struct tpv_event *event)
{
    const char *const *names = tpv_event_names[event->kind];
    json_t *json = json_pack("{s:s, s:s}", "time", stamp_of(event->time).text, "kind", names[0]);

    for (int i = 0; names[i + 1]; i++)
        json_object_set_new(json, names[i + 1], json_string(event->fields[i]));
    return json;
}

static bool is_routine(const struct tpv_event *e)
{
    return e->kind == TPV_EVENT_RATE ||
           (e->kind == TPV_EVENT_COUNTER && strcmp(e->counter.value, "0") == 0) ||
           (e->kind == TPV_EVENT_RUN && strcmp(e->run.verdict, "pass") == 0 &&
            strcmp(e->run.when, "retest") != 0);
}

static void tell_event(FILE *out, const struct tpv_event *e)
{
    fprintf(out, "%s  ", stamp_of(e->time).text);
    if (e->kind == TPV_EVENT_RUN)
        fprintf(out, "%s: %s at level %s%s%s%s\n", e->run.when, e->run.verdict, e->run.level,
                *e->run.job ? ", job " : "", e->run.job, *e->run.drill ? ", with a drill" : "");
    else if (e->kind == TPV_EVENT_FINDING)
        fprintf(out, "  %s (%s): %s\n", e->finding.id, e->finding.verdict, e->finding.message);
    else if (e->kind == TPV_EVENT_ACTION)
        fprintf(out, "%s: %s\n", e->action.name, e->action.text);
    else if (e->kind == TPV_EVENT_GPU)
        fprintf(out, "%s is %s, %s, serial %s, VBIOS %s, driver %s\n", e->gpu.pci, e->gpu.uuid,
                e->gpu.name, *e->gpu.serial ? e->gpu.serial : "unknown",
                *e->gpu.vbios ? e->gpu.vbios : "unknown",
                *e->gpu.driver ? e->gpu.driver : "unknown");
    else
        fprintf(out, "%s of %s is %s\n", e->counter.name, e->counter.part, e->counter.value);
}

static void tell_passes(FILE *out, int *passes, long long latest)
{
    if (*passes)
        fprintf(out, "%s  %d test%s passed\n", stamp_of(latest).text, *passes,
                *passes > 1 ? "s" : "");
    *passes = 0;
}

static void tell_story(FILE *out, const char *node, struct tpv_events events, long long since)
{
    long long latest = 0;
    int passes = 0;

    fprintf(out, "%s%s\n", node, events.count ? "" : " has no history here");
    TPV_FOR (event, events) {
        if (event->time < since)
            continue;
        if (!is_routine(event)) {
            tell_passes(out, &passes, latest);
            tell_event(out, event);
        } else if (event->kind == TPV_EVENT_RUN) {
            passes++;
            latest = event->time;
        }
    }
    tell_passes(out, &passes, latest);
    if (events.damaged + events.later)
        fprintf(out, "%d lines are damaged, or are a later release's\n",
                events.damaged + events.later);
}

static void list_story(FILE *out, const char *node, struct tpv_events events, long long since)
{
    json_t *list = json_array();

    TPV_FOR (event, events)
        if (event->time >= since)
            json_array_append_new(list, event_to_json(event));

    json_t *story = json_pack("{s:s, s:i, s:o}", "node", node, "unread_lines",
                              events.damaged + events.later, "events", list);
    json_dumpf(story, out, 0);
    json_decref(story);
}

static int tell_stories(const void *arg, FILE *out, struct tpv_error *err)
{
    const struct history_query *q = arg;
    struct record record;

    for (int i = 0; i < q->nodes.count; i++) {
        if (record_load(&record, q->folder, q->nodes.list[i], err) < 0)
            return -1;
        TPV_FOR (event, record.events)
            clean(event);
        fputs(q->json ? i ? ",\n" : "[\n" : i ? "\n" : "", out);
        (q->json ? list_story : tell_story)(out, q->nodes.list[i], record.events, q->since);
        record_clear(&record);
    }
    fputs(q->json ? "\n]\n" : "", out);
    return 0;
}

static void count_up(struct score *tally, struct tpv_events events, long long since)
{
    TPV_FOR (e, events) {
        if (e->time < since)
            continue;
        if (e->kind == TPV_EVENT_RUN) {
            tally->runs++;
            tally->verdicts[tpv_verdict_from_name(e->run.verdict)]++;
        } else if (e->kind == TPV_EVENT_ACTION) {
            tally->drains += strcmp(e->action.name, "drain") == 0;
        } else if (e->kind == TPV_EVENT_FINDING &&
                   tpv_verdict_from_name(e->finding.verdict) >= tally->gravest) {
            tally->gravest = tpv_verdict_from_name(e->finding.verdict);
            tally->time = e->time;
            tpv_text_copy(tally->id, sizeof tally->id, e->finding.id);
        }
    }
    tpv_text_clean(tally->id);
}

static int compare_tallies(const void *untyped_a, const void *untyped_b)
{
    const struct score *a = untyped_a, *b = untyped_b;
    int order = b->drains - a->drains;

    for (int verdict = TPV_HARDWARE; !order && verdict > TPV_PASS; verdict--)
        order = b->verdicts[verdict] - a->verdicts[verdict];
    return order ? order : strverscmp(a->node, b->node);
}

static void show_tally(FILE *out, const struct score *t, bool json)
{
    const int *v = t->verdicts;

    if (!json) {
        fprintf(out, "%-14s %6d %8d %5d %8d %5d %5d  %.10s %s\n", t->node, t->drains,
                v[TPV_HARDWARE], v[TPV_FAIL] + v[TPV_SETUP], v[TPV_UNTESTED], v[TPV_WARN], t->runs,
                stamp_of(t->time).text, t->id);
        return;
    }

    json_t *row = json_pack("{s:s, s:i, s:i, s:s, s:s}", "node", t->node, "runs", t->runs, "drains",
                            t->drains, "gravest", t->id, "time", stamp_of(t->time).text);
    for (int verdict = TPV_PASS; verdict <= TPV_HARDWARE; verdict++)
        json_object_set_new(row, tpv_verdict_word((size_t)verdict), json_integer(v[verdict]));
    json_dumpf(row, out, 0);
    json_decref(row);
}

static void show_fleet(FILE *out, const struct history_query *q, struct score *troubled,
                       size_t count, size_t nodes)
{
    qsort(troubled, count, sizeof *troubled, compare_tallies);
    if (q->json)
        fputc('[', out);
    else
        fprintf(out, "%zu of %zu nodes have had findings since %s.\n%s", count, nodes,
                stamp_of(q->since).text,
                count ? "NODE           DRAINS HARDWARE  FAIL UNTESTED  WARN  RUNS  GRAVEST\n"
                      : "");
    for (size_t i = 0; i < count && (q->json || i < WORST_SHOWN); i++) {
        fputs(q->json ? i ? ",\n" : "\n" : "", out);
        show_tally(out, &troubled[i], q->json);
    }
    fputs(q->json ? "\n]\n" : "", out);
}

/* A file that cannot be read is a finding of its node's, and hides no other. */
static int survey_fleet(const void *arg, FILE *out, struct tpv_error *err)
{
    const struct history_query *q = arg;
    struct record record;
    size_t count = 0;
    glob_t files;

    tpv_file_list(&files, q->folder, "/*" TPV_HISTORY_SUFFIX);

    struct score *troubled = calloc(files.gl_pathc + 1, sizeof *troubled);
    for (size_t i = 0; troubled && i < files.gl_pathc; i++) {
        const char *name = strrchr(files.gl_pathv[i], '/') + 1;
        struct score *tally = &troubled[count];

        *tally = (struct score){ 0 };
        snprintf(tally->node, sizeof tally->node, "%.*s",
                 (int)(strlen(name) - strlen(TPV_HISTORY_SUFFIX)), name);
        if (record_load(&record, q->folder, tally->node, err) < 0)
            tpv_text_copy(tally->id, sizeof tally->id, tpv_ids[TPV_ID_HISTORY_UNUSABLE].name);
        tpv_text_clean(tally->node);
        count_up(tally, record.events, q->since);
        record_clear(&record);
        count += tally->drains || *tally->id;
    }
    if (troubled)
        show_fleet(out, q, troubled, count, files.gl_pathc);
    globfree(&files);
    free(troubled);
    return troubled ? 0 : tpv_fail_memory(err);
}

/* A date, in local time unless it ends in Z; or how long ago. */
static bool read_since(const char *text, long long *since)
{
    static const char *const forms[] = { "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M",
                                         "%Y-%m-%d %H:%M", "%Y-%m-%d" };
    struct tpv_refusal ignored;
    char *unit;
    double seconds = (double)strtoul(text, &unit, 10) * TPV_DAY;

    for (size_t i = 0; i < TPV_COUNT(forms); i++) {
        struct tm date = { .tm_isdst = -1 };
        const char *rest = strptime(text, forms[i], &date);

        if (rest && (!*rest || strcmp(rest, "Z") == 0)) {
            *since = *rest ? timegm(&date) : mktime(&date);
            return true;
        }
    }
    if (unit > text && tpv_text_lists("w,week,weeks", unit + strspn(unit, " ")))
        seconds *= 7;
    else if (!(unit > text && tpv_text_lists("d,day,days", unit + strspn(unit, " "))) &&
             tpv_parse_duration(text, &seconds, &ignored) < 0)
        return false;
    *since = (long long)TPV_MAX((double)time(NULL) - seconds, 0);
    return true;
}

int tpv_history_run(const struct tpv_call *call)
{
    struct history_query q = { .since =
                                   call->operand ? 0 : time(NULL) - (time_t)FLEET_DAYS * TPV_DAY,
                               .json = call->json };
    struct tpv_error err;
    char *text;
    size_t size;

    q.folder = tpv_config_get(call->config, "history");
    if (strcmp(q.folder, TPV_NO_HISTORY) == 0)
        return tpv_refuse_call("no history is kept here; name a folder with the key history");
    if (call->since && !read_since(call->since, &q.since))
        return tpv_refuse_call("--since takes a date such as 2026-03-01, or a time such as 12h, 7d "
                               "or 2w, and not '%.40s'",
                               call->since);
    if (call->operand && !tpv_call_nodes(call, &q.nodes))
        return TPV_EXIT_USAGE;

    const int result = tpv_apart(call->operand ? tell_stories : survey_fleet, &q, READ_SECONDS,
                                 &text, &size, &err);
    tpv_strings_clear(&q.nodes);
    if (result < 0) {
        tpv_error_set(&err, TPV_ID_HISTORY_UNUSABLE, "the history in %.200s: %.400s", q.folder,
                      err.message);
        return tpv_fail_call(&err);
    }
    fwrite(text, 1, size, stdout);
    free(text);
    return fflush(stdout) != 0;
}
