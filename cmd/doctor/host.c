#include "cmd/doctor/doctor.h"

#include "cmd/fault.h"
#include "common/base/apart.h"
#include "common/base/node_name.h"
#include "common/history/store.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LOAD_SECONDS 20.0
#define FOLDER_SECONDS 2.0

static int load(const void *name, FILE *out, struct tpv_error *err)
{
    void *library = dlopen(name, RTLD_NOW);
    const struct link_map *map;

    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) < 0)
        return tpv_fail(err, TPV_ID_ERROR, "%s", dlerror());
    fputs(map->l_name, out);
    return 0;
}

static void judge_library(struct tpv_doctor *doctor, const char *name, enum tpv_health without,
                          const char *consequence)
{
    struct tpv_error err;
    char *path;
    size_t size;

    if (tpv_apart(load, name, LOAD_SECONDS, &path, &size, &err) < 0) {
        tpv_doctor_note(doctor, without, "library", "%s. %s", err.message, consequence);
        return;
    }
    tpv_doctor_note(doctor, TPV_WELL, "library", "%s loads.", path);
    free(path);
}

/* A host where jobs are only submitted needs none. */
static void judge_libraries(struct tpv_doctor *doctor, tpv_config *config)
{
    const bool has_gpus = access("/dev/nvidiactl", F_OK) == 0 &&
                          strcmp(tpv_config_get(config, "backend"), "cuda") == 0;
    const enum tpv_health without = has_gpus ? TPV_ILL : TPV_NOTABLE;
    const char *named = tpv_config_get(config, "nvml-library");

    judge_library(doctor, *named ? named : "libnvidia-ml.so.1", *named ? TPV_ILL : without,
                  "A node with GPUs needs it, from the driver.");
    judge_library(doctor, "libcuda.so.1", without, "A node with GPUs needs it, from the driver.");
    named = tpv_config_get(config, "nccl-library");
    if (strcmp(named, TPV_NCCL_SYSTEM) == 0 || strcmp(named, TPV_NCCL_AUTO) == 0)
        judge_library(doctor, "libnccl.so.2", doctor->site.prolog ? without : TPV_NOTABLE,
                      "Without it, root's runs are untested. Install NCCL, or set nccl-library.");
    else
        tpv_doctor_file(doctor, "library", named);
}

static void judge_ranks(struct tpv_doctor *doctor)
{
    tpv_config *config = tpv_config_new();
    tpv_report *report = config && tpv_config_set(config, "backend", "host") == 0 &&
                                 tpv_config_set(config, "checks", "tp-allreduce") == 0
                             ? tpv_validate(config)
                             : NULL;

    if (report && tpv_report_status(report) == 0)
        tpv_doctor_note(doctor, TPV_WELL, "ranks",
                        "Two test processes start, and agree on a sum on CPUs.");
    else if (report)
        tpv_doctor_note(doctor, TPV_ILL, "ranks", "%s. %s",
                        tpv_report_finding(report, 0, "message"),
                        tpv_report_finding(report, 0, "remedy"));
    else
        tpv_doctor_note(doctor, TPV_ILL, "ranks",
                        "No test process can be started, for lack of memory.");
    tpv_report_free(report);
    tpv_config_free(config);
}

/* Of the folder, or of the one in which it will be made. */
static int check_room(const char *folder, bool may_be_made, struct tpv_error *err)
{
    struct statvfs room;

    if (statvfs(folder, &room) < 0 &&
        !(may_be_made && errno == ENOENT && statvfs(dirname(strdupa(folder)), &room) == 0))
        return tpv_fail(err, TPV_ID_ERROR, "%s", strerror(errno));
    if (room.f_flag & ST_RDONLY)
        return tpv_fail(err, TPV_ID_ERROR, "its file system is read-only");
    if (room.f_blocks && room.f_bfree * room.f_frsize < TPV_HISTORY_BYTES)
        return tpv_fail(err, TPV_ID_ERROR, "its file system is full");
    return 0;
}

/* Its process's end frees all. */
static int look_at_history(const void *arg, FILE *out, struct tpv_error *err)
{
    const struct tpv_history_file *file = arg;
    size_t size;
    char *text =
        tpv_history_check_folder(file->folder, err) < 0 || check_room(file->folder, true, err) < 0
            ? NULL
            : tpv_history_load(file, &size, err);

    if (!text)
        return -1;

    const struct tpv_events events = tpv_events_read(text, size, &(struct tpv_pool){ 0 });
    if (events.damaged)
        return tpv_fail(err, TPV_ID_ERROR,
                        "%d lines of this node's are damaged; the next test sets them aside",
                        events.damaged);
    if (tpv_history_was_damaged(file))
        return tpv_fail(err, TPV_ID_ERROR,
                        "this node's was damaged; read %s" TPV_DAMAGED_SUFFIX
                        ", and then remove it",
                        file->node);
    fprintf(out, "%d", events.count);
    return 0;
}

static int look_at_metrics(const void *path, FILE *out, struct tpv_error *err)
{
    (void)out;
    return check_room(dirname(strdupa(path)), false, err);
}

static void judge_folders(struct tpv_doctor *doctor, const struct tpv_settings *settings)
{
    char node[TPV_MAX_NAME], *count = NULL;
    struct tpv_error err;
    size_t size;

    tpv_node_own_name(node, sizeof node);
    if (strcmp(settings->history, TPV_NO_HISTORY) == 0)
        tpv_doctor_note(doctor, TPV_NOTABLE, "history",
                        "None is kept, so no rule over time applies.");
    else if (tpv_apart(look_at_history, &(struct tpv_history_file){ settings->history, node },
                       FOLDER_SECONDS, &count, &size, &err) < 0)
        tpv_doctor_note(doctor, TPV_ILL, "history",
                        "%s: %s. Make it a folder that only root can write to, or name another "
                        "with the key history.",
                        settings->history, err.message);
    else
        tpv_doctor_note(doctor, TPV_WELL, "history", "%s holds %s events of %s.", settings->history,
                        count, node);
    free(count);
    if (!*settings->metrics)
        tpv_doctor_note(doctor, TPV_NOTABLE, "metrics",
                        "None are kept, so only slurmd's log shows a prolog that tests nothing. "
                        "Set the key metrics.");
    else if (tpv_apart(look_at_metrics, settings->metrics, FOLDER_SECONDS, NULL, NULL, &err) < 0)
        tpv_doctor_note(doctor, TPV_ILL, "metrics",
                        "The folder of %s: %s. Make one that root can write to, or name another "
                        "file with the key metrics.",
                        settings->metrics, err.message);
    else
        tpv_doctor_note(doctor, TPV_WELL, "metrics", "They go to %s.", settings->metrics);
}

void tpv_doctor_host(struct tpv_doctor *doctor, tpv_config *config)
{
    static struct tpv_settings settings;

    tpv_fault_settings(config, &settings);
    judge_libraries(doctor, config);
    judge_ranks(doctor);
    judge_folders(doctor, &settings);
}
