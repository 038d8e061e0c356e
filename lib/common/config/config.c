#include "common/config/sources.h"

#include "common/base/text.h"
#include "common/config/numbers.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE_FILE TPV_SYSCONFDIR "/tp-validate.conf"
#define USUAL_HISTORY TPV_LOCALSTATEDIR "/lib/tp-validate"
#define STANDARD_TIMEOUT 300

tpv_config *tpv_config_new(void)
{
    tpv_config *config = calloc(1, sizeof *config);

    if (!config)
        return NULL;
    config->values.settings = (struct tpv_settings){
        .duration = 600,
        .max_requeues = 3,
        .drain = true,
        .max_drained = 8,
        .expect_gpus = -1,
        .expect_nvlinks = -1,
    };
    tpv_text_copy(config->values.file, sizeof config->values.file, SITE_FILE);
    return config;
}

void tpv_config_free(tpv_config *config)
{
    free(config);
}

static enum tpv_source source_of(const tpv_config *config, const char *key)
{
    const int index = tpv_word_find(tpv_option_name, key);

    return index < 0 ? TPV_FROM_DEFAULT : config->sources[index];
}

bool tpv_config_given(const tpv_config *config, const char *key)
{
    return source_of(config, key) != TPV_FROM_DEFAULT;
}

int tpv_config_apply(tpv_config *config, size_t index, const char *value, enum tpv_source source)
{
    const struct tpv_option *option = tpv_option(index);
    struct tpv_values changed = config->values;
    void *field = (char *)&changed + option->offset;
    char text[TPV_MAX_VALUE + 1];

    if (strlen(value) > TPV_MAX_VALUE)
        return tpv_refuse(&config->why, "the value is longer than %d bytes", TPV_MAX_VALUE);
    tpv_text_copy(text, sizeof text, value);
    if (option->type->clear &&
        (source != config->sources[index] || source == TPV_FROM_DEFAULT || !*value))
        option->type->clear(field);
    if (option->type->parse(option, text, field, &config->why) < 0)
        return -1;

    /* Users' runs read the file and the environment too, and must never come to drain a node. */
    if (changed.settings.prolog != config->values.settings.prolog && source != TPV_FROM_ARGUMENTS)
        return 0;
    if (option->type == &tpv_type_waivers)
        changed.settings.job_waivers = changed.settings.waivers;
    if (source >= config->sources[index] && source != TPV_FROM_DEFAULT) {
        config->values = changed;
        config->sources[index] = source;
    }
    return 0;
}

int tpv_config_set(tpv_config *config, const char *key, const char *value)
{
    const int index = tpv_word_choose(tpv_option_name, "option", key ? key : "", &config->why);

    if (index < 0)
        return -1;
    if (!value)
        value = tpv_option((size_t)index)->type == &tpv_type_switch ? "on" : "";
    if (tpv_config_apply(config, (size_t)index, value, TPV_FROM_ARGUMENTS) < 0)
        return tpv_refuse(&config->why, "--%s: %s", tpv_option_name((size_t)index),
                          config->why.text);
    return 0;
}

int tpv_config_parse(tpv_config *config, int argc, const char *const argv[])
{
    struct tpv_settings settled;
    char path[TPV_MAX_PATH];

    /* Highest first, since each source says whether and where to read the next. */
    if (tpv_config_read_arguments(config, argc, argv) < 0)
        return -1;
    config->values.settings.site_job = geteuid() == 0 && getenv(TPV_ENV_SITE_JOB);
    if (!config->values.settings.prolog &&
        tpv_config_read_environment(config, (const char *const *)environ) < 0)
        return -1;
    tpv_text_copy(path, sizeof path, config->values.file);
    if (tpv_config_read_file(config, path, tpv_config_given(config, "config")) < 0)
        return -1;
    return tpv_config_settle(config, &settled);
}

static tpv_check_set check_that(enum tpv_check_role role)
{
    return TPV_CHECK_BIT(tpv_catalog_with_role(role));
}

/* Where --tp or --pp comes from. A site's file describes no job that a prolog could know. */
static enum tpv_source layout_source(const tpv_config *config)
{
    if (config->values.settings.prolog)
        return TPV_FROM_DEFAULT;
    return TPV_MAX(source_of(config, "tp"), source_of(config, "pp"));
}

static tpv_check_set selected_checks(const tpv_config *config, enum tpv_level level)
{
    const struct tpv_values *values = &config->values;
    const enum tpv_source chosen = source_of(config, "checks"), skipped = source_of(config, "skip");
    const bool overruled = level == TPV_READ_ONLY && source_of(config, "level") > chosen;
    tpv_check_set checks = chosen && !overruled ? values->chosen : tpv_catalog_of_level(level);

    if (chosen <= skipped || overruled)
        checks &= ~values->skipped;
    if (layout_source(config) > chosen &&
        (layout_source(config) > skipped || !(values->skipped & check_that(TPV_USES_LAYOUT))))
        checks |= check_that(TPV_USES_LAYOUT);
    return level == TPV_READ_ONLY ? checks & tpv_catalog_of_level(level) : checks;
}

/* A setting that will have no effect, and that no higher place has overruled on purpose. */
static bool is_idle(const tpv_config *config, enum tpv_source source, tpv_check_set checks,
                    enum tpv_check_role role)
{
    return source > TPV_FROM_FILE && !(checks & check_that(role)) &&
           source >= TPV_MAX(source_of(config, "checks"), source_of(config, "skip"));
}

static double default_timeout(const tpv_config *config, const struct tpv_settings *settings)
{
    const bool burn_in_chosen = settings->checks & check_that(TPV_USES_DURATION);

    if (settings->level == TPV_DEEP || (burn_in_chosen && tpv_config_given(config, "duration")))
        return TPV_MIN(settings->duration + STANDARD_TIMEOUT, TPV_MAX_SECONDS);
    return settings->level == TPV_STANDARD ? STANDARD_TIMEOUT : TPV_QUICK_TIMEOUT;
}

static void fill_defaults(const tpv_config *config, struct tpv_settings *out)
{
    *out = config->values.settings;
    if (!tpv_config_given(config, "level"))
        out->level = out->prolog ? TPV_QUICK : TPV_STANDARD;
    if (!out->nccl_library[0] || tpv_word_equal(out->nccl_library, TPV_NCCL_AUTO))
        tpv_text_copy(out->nccl_library, sizeof out->nccl_library,
                      out->prolog ? TPV_NCCL_SYSTEM : TPV_NCCL_AUTO);
    else if (tpv_word_equal(out->nccl_library, TPV_NCCL_SYSTEM))
        tpv_text_copy(out->nccl_library, sizeof out->nccl_library, TPV_NCCL_SYSTEM);
    if (!tpv_is_the_sites(out) || tpv_word_equal(out->history, TPV_NO_HISTORY))
        tpv_text_copy(out->history, sizeof out->history, TPV_NO_HISTORY);
    else if (!out->history[0]) /* a rehearsal, or another machine's files, are not this node's past
                                */
        tpv_text_copy(out->history, sizeof out->history,
                      out->backend == TPV_BACKEND_HOST || out->sysroot[0] ? TPV_NO_HISTORY
                                                                          : USUAL_HISTORY);
    if (!tpv_config_given(config, "pairs"))
        out->pairs = out->level == TPV_DEEP ? TPV_PAIRS_ALL : TPV_PAIRS_SAMPLE;
    out->checks = selected_checks(config, out->level);
    out->has_timeout = tpv_config_given(config, "timeout");
    if (!out->has_timeout)
        out->timeout = default_timeout(config, out);

    /* The options were meant for the gate. */
    const bool heeded = out->when != TPV_WHEN_AFTER;
    out->idle_layout =
        heeded && is_idle(config, layout_source(config), out->checks, TPV_USES_LAYOUT);
    out->idle_duration =
        heeded && is_idle(config, source_of(config, "duration"), out->checks, TPV_USES_DURATION);
    if (!heeded && out->report[0] && strncmp(out->report, "/dev/", strlen("/dev/")) != 0)
        tpv_text_append(out->report, sizeof out->report, ".after");
    if (!heeded || out->level == TPV_READ_ONLY)
        out->baseline[0] = '\0';
    out->report_required = !out->prolog && source_of(config, "report") > TPV_FROM_FILE;
    out->baseline_required = !out->prolog && source_of(config, "baseline") > TPV_FROM_FILE;
}

static int fit_ranks(const struct tpv_settings *settings, struct tpv_refusal *why)
{
    const int tp = TPV_MAX(settings->tp, 1), pp = TPV_MAX(settings->pp, 1);
    const long long group = (long long)tp * pp;

    if (settings->ranks % group != 0)
        return tpv_refuse(why,
                          "--tp=%d times --pp=%d is %lld, which does not divide the %d ranks; "
                          "change the layout or --ranks",
                          tp, pp, group, settings->ranks);
    for (int i = 0; i < settings->ndrills; i++) {
        const int highest = TPV_MAX(settings->drills[i].rank, settings->drills[i].peer);

        if (highest >= settings->ranks)
            return tpv_refuse(why, "--inject names rank %d, but the %d ranks are numbered 0 to %d",
                              highest, settings->ranks, settings->ranks - 1);
    }
    return 0;
}

int tpv_config_settle(tpv_config *config, struct tpv_settings *out)
{
    fill_defaults(config, out);
    if (!out->checks)
        return tpv_refuse(&config->why, "--checks and --skip leave no check to run; "
                                        "tp-validate --list shows the checks");

    if (source_of(config, "spares") == TPV_FROM_FILE && out->spares)
        return tpv_refuse(&config->why,
                          "spares: it would take nodes from every job, so a configuration file "
                          "cannot set it; give --spares with the job");

    /* A timeout from a higher place, and any in a prolog, shortens the burn-in with a warning. */
    const enum tpv_source duration = source_of(config, "duration");
    if ((out->checks & check_that(TPV_USES_DURATION)) && !out->prolog && duration > TPV_FROM_FILE &&
        duration >= source_of(config, "timeout") && out->duration > out->timeout)
        return tpv_refuse(
            &config->why,
            "a burn-in of %g s does not fit the timeout of %g s%s; add --timeout=%.0f",
            out->duration, out->timeout,
            source_of(config, "timeout") == TPV_FROM_FILE ? " in the configuration file" : "",
            TPV_MIN(out->duration + STANDARD_TIMEOUT, TPV_MAX_SECONDS));

    /* A count from the file or a variable also reaches runs under Slurm, which ignore it. */
    return source_of(config, "ranks") == TPV_FROM_ARGUMENTS ? fit_ranks(out, &config->why) : 0;
}

const char *tpv_config_get(tpv_config *config, const char *key)
{
    const int index = key ? tpv_word_find(tpv_option_name, key) : -1;
    struct tpv_values values = config->values;

    if (index < 0)
        return NULL;
    fill_defaults(config, &values.settings);
    values.chosen = values.settings.checks;
    values.skipped &= ~values.chosen;

    const struct tpv_option *option = tpv_option((size_t)index);
    config->shown[0] = '\0';
    option->type->show(option, (char *)&values + option->offset, config->shown,
                       sizeof config->shown);
    return config->shown;
}

const char *tpv_config_source(tpv_config *config, const char *key)
{
    static const char *const words[] = { "default", NULL, "environment", "option" };
    const int index = key ? tpv_word_find(tpv_option_name, key) : -1;

    if (index < 0 || config->sources[index] != TPV_FROM_FILE)
        return index < 0 ? NULL : words[config->sources[index]];
    config->shown[0] = '\0';
    tpv_text_append(config->shown, sizeof config->shown, "%s:%d", config->values.file,
                    config->lines[index]);
    return config->shown;
}

const char *tpv_config_error(const tpv_config *config)
{
    return config->why.text;
}

void tpv_config_refuse(tpv_config *config, const struct tpv_error *why)
{
    tpv_refusal_set(&config->why, "%s%s%s", why->message, *why->remedy ? ". " : "", why->remedy);
}

void tpv_config_on_progress(tpv_config *config,
                            void (*fn)(void *arg, const char *check, double done), void *arg)
{
    config->progress.fn = fn;
    config->progress.arg = arg;
}

void tpv_config_on_assembly(tpv_config *config, void (*fn)(void *arg), void *arg)
{
    config->progress.assembled = fn;
    config->progress.assembled_arg = arg;
}

void tpv_config_on_activity(tpv_config *config, void (*fn)(void *arg, const char *what), void *arg)
{
    config->progress.activity = fn;
    config->progress.activity_arg = arg;
}

void tpv_config_on_container(tpv_config *config, double seconds, void (*fn)(void *arg, int done),
                             void *arg)
{
    config->progress.container_seconds = seconds;
    config->progress.container = fn;
    config->progress.container_arg = arg;
}

void tpv_config_set_bootstrap(tpv_config *config, const tpv_bootstrap *bootstrap)
{
    config->bootstrap = bootstrap;
}

const tpv_bootstrap *tpv_config_bootstrap(const tpv_config *config)
{
    return config->bootstrap;
}

int tpv_config_set_occasion(tpv_config *config, const char *when, double seconds)
{
    const int index = tpv_word_choose(tpv_when_word, "occasion", when ? when : "", &config->why);

    if (index < 0)
        return -1;
    config->values.settings.when = (enum tpv_when)index;
    config->values.settings.cut_off = seconds;
    return 0;
}

void tpv_config_set_aftermath(tpv_config *config, int status, const char *counters)
{
    struct tpv_settings *settings = &config->values.settings;

    settings->when = TPV_WHEN_AFTER;
    settings->program_status = status;
    tpv_text_copy(settings->since, sizeof settings->since, counters);
}

void tpv_config_set_soft_limit(tpv_config *config, double seconds)
{
    config->values.settings.soft_limit = seconds;
}

struct tpv_progress tpv_config_progress(const tpv_config *config)
{
    return config->progress;
}
