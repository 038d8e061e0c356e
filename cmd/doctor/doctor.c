#include "cmd/doctor/doctor.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/config/numbers.h"
#include "common/config/options.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MARGIN 21
#define COLUMNS 80

void tpv_doctor_note(struct tpv_doctor *doctor, enum tpv_health health, const char *topic,
                     const char *format, ...)
{
    static const char *const words[] = { "ok", "note", "problem" };
    char text[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tpv_text_clean(text);
    doctor->ill |= health == TPV_ILL;
    json_array_append_new(doctor->notes, json_pack("{s:s, s:s, s:s}", "status", words[health],
                                                   "topic", topic, "message", text));
}

bool tpv_doctor_file(struct tpv_doctor *doctor, const char *topic, const char *path)
{
    struct stat about;

    if (stat(path, &about) < 0) {
        tpv_doctor_note(doctor, TPV_ILL, topic, "%s: %s. Install it there.", path, strerror(errno));
        return false;
    }
    if (!tpv_is_roots_alone(&about))
        tpv_doctor_note(doctor, TPV_ILL, topic,
                        "Others than root can write to %s. Give it to root alone.", path);
    else if (!(about.st_mode & S_IROTH))
        tpv_doctor_note(doctor, TPV_ILL, topic, "Users cannot read %s. Make it readable for all.",
                        path);
    else
        tpv_doctor_note(doctor, TPV_WELL, topic, "%s is root's, and all can read it.", path);
    return true;
}

/* As the runs of that kind read it. refusal gets why they would not. */
static tpv_config *read_config(const char *file, bool for_root, char *refusal, size_t size)
{
    struct tpv_strings options = { 0 };
    tpv_config *config = tpv_config_new();

    if (for_root)
        tpv_strings_add(&options, "--prolog");
    if (file)
        tpv_strings_add(&options, "--config=%s", file);
    if (config && tpv_config_parse(config, options.count, options.list) < 0)
        tpv_text_copy(refusal, size, tpv_config_error(config));
    tpv_strings_clear(&options);
    return config;
}

static json_t *list_settings(tpv_config *config)
{
    json_t *list = json_array();
    char value[TPV_MAX_VALUE + 1], source[TPV_MAX_VALUE + 1];

    for (size_t i = 0; tpv_option_name(i); i++) {
        tpv_text_copy(value, sizeof value, tpv_config_get(config, tpv_option_name(i)));
        tpv_text_copy(source, sizeof source, tpv_config_source(config, tpv_option_name(i)));
        tpv_text_clean(value);
        tpv_text_clean(source);
        if (strcmp(source, "option") != 0)
            json_array_append_new(list, json_pack("{s:s, s:s, s:s}", "key", tpv_option_name(i),
                                                  "value", value, "source", source));
    }
    return list;
}

static void judge_config(struct tpv_doctor *doctor, tpv_config *config, const char *refusal)
{
    const char *file = tpv_config_get(config, "config");
    struct tpv_refusal ignored;
    double timeout = 0;

    if (*refusal)
        tpv_doctor_note(doctor, TPV_ILL, "config", "%s. Until that is mended, nothing is tested.",
                        refusal);
    else if (access(file, F_OK) < 0)
        tpv_doctor_note(doctor, TPV_WELL, "config", "There is no %s, so the defaults hold.", file);
    else
        tpv_doctor_file(doctor, "config", file);
    if (*tpv_config_get(config, "inject"))
        tpv_doctor_note(doctor, TPV_NOTABLE, "config", "A drill is in force, and really drains.");
    if (strcmp(tpv_config_get(config, "backend"), "host") == 0)
        tpv_doctor_note(doctor, TPV_NOTABLE, "config",
                        "The host back end is chosen, so no GPU is tested.");
    tpv_parse_duration(tpv_config_get(config, "timeout"), &timeout, &ignored);
    if (doctor->prolog_limit > 0 && doctor->prolog_limit < timeout)
        tpv_doctor_note(doctor, TPV_NOTABLE, "prolog",
                        "Slurm ends a prolog after %g s, so a diagnosis that needs its %g s is "
                        "untested. Raise PrologEpilogTimeout.",
                        doctor->prolog_limit, timeout);
}

static void print_notes(json_t *notes)
{
    const char *status, *topic, *rest;
    json_t *note;
    size_t i;

    json_array_foreach (notes, i, note) {
        if (json_unpack(note, "{s:s, s:s, s:s}", "status", &status, "topic", &topic, "message",
                        &rest) < 0)
            continue;
        for (printf("%-9s%-*s", status, MARGIN - 9, topic); *rest; rest += *rest == ' ') {
            const size_t length =
                isatty(STDOUT_FILENO) ? tpv_text_row(rest, COLUMNS - MARGIN) : strlen(rest);

            printf("%.*s\n%*s", (int)length, rest, rest[length] ? MARGIN : 0, "");
            rest += length;
        }
    }
}

/* Leaves out those that the others have too. */
static void print_settings(const char *heading, json_t *settings, json_t *others)
{
    const char *key, *value, *source;
    json_t *setting;
    size_t i;

    printf("\n%s\n", heading);
    json_array_foreach (settings, i, setting) {
        bool same = false;

        for (size_t k = 0; k < json_array_size(others); k++)
            same |= json_equal(setting, json_array_get(others, k));
        if (!same &&
            json_unpack(setting, "{s:s, s:s, s:s}", "key", &key, "value", &value, "source",
                        &source) == 0 &&
            (*value || strcmp(source, "default") != 0))
            printf("  %-15s = %-24s # %s\n", key, value, source);
    }
}

int tpv_doctor_run(const struct tpv_call *call)
{
    struct tpv_doctor doctor = { json_array() };
    char refusal[2048] = "";

    tpv_doctor_slurm(&doctor);

    const char *file = call->file ? call->file : doctor.site.config;
    tpv_config *jobs = read_config(file, false, refusal, sizeof refusal),
               *roots = read_config(file, true, refusal, sizeof refusal);
    if (!jobs || !roots)
        return tpv_refuse_call("out of host memory");
    judge_config(&doctor, roots, refusal);
    tpv_doctor_host(&doctor, roots);

    json_t *for_root = list_settings(roots), *for_jobs = list_settings(jobs);
    json_t *all =
        json_pack("{s:o, s:o, s:o}", "checks", doctor.notes, "prolog", for_root, "job", for_jobs);
    if (call->json) {
        tpv_print_json(json_incref(all));
    } else if (all) {
        print_notes(doctor.notes);
        print_settings("In force for root's runs on this node:", for_root, NULL);
        print_settings("Where jobs differ:", for_jobs, for_root);
    }
    json_decref(all);
    tpv_config_free(jobs);
    tpv_config_free(roots);
    return doctor.ill ? tpv_verdict_status(TPV_SETUP) : 0;
}
