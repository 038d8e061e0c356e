#include "rank/health/folders.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/trace.h"
#include "common/handoff/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#define POLL_MILLISECONDS 100
#define REAP_SECONDS 0.1

static void add(struct tpv_folders *folders, const char *path, bool output)
{
    for (int i = 0; i < folders->count; i++)
        if (strcmp(folders->each[i].path, path) == 0) {
            folders->each[i].output |= output;
            return;
        }
    tpv_text_copy(folders->each[folders->count].path, PATH_MAX, path);
    folders->each[folders->count++].output = output;
}

static void add_folder_of(struct tpv_folders *folders, char *file)
{
    if (*file != '/' || strncmp(file, "/dev/", 5) == 0 || strstr(file, " (deleted)"))
        return;

    char *slash = strrchr(file, '/');
    slash[slash == file] = '\0';
    add(folders, file, true);
}

/* These links are read without a word to the file system that they lead into. */
static bool follow(const char *link, char out[PATH_MAX])
{
    const ssize_t length = readlink(link, out, PATH_MAX - 1);

    out[TPV_MAX(length, 0)] = '\0';
    return length > 0;
}

static void find(struct tpv_folders *folders, const char *node, bool in_container)
{
    const char *batch = getenv(TPV_ENV_OUTPUT);
    const size_t length = strlen(node);
    char path[PATH_MAX];

    /* There it is often the image's own root, to which nobody means to write. */
    if (!in_container)
        add(folders, follow("/proc/self/cwd", path) ? path : ".", false);
    if (batch && strncmp(batch, node, length) == 0 && batch[length] == ' ') {
        tpv_text_copy(path, sizeof path, batch + length + 1);
        add_folder_of(folders, path);
    }
    if (follow("/proc/self/fd/1", path))
        add_folder_of(folders, path);
    if (follow("/proc/self/fd/2", path))
        add_folder_of(folders, path);
}

static struct tpv_folder_answer probe(const char *path)
{
    struct statfs about;

    if (statfs(path, &about) < 0)
        return (struct tpv_folder_answer){ .problem = errno };

    /* Some file systems keep no count of their blocks or files, and give 0 for all. */
    return (struct tpv_folder_answer){
        .read_only = about.f_flags & ST_RDONLY,
        .image = about.f_type == SQUASHFS_MAGIC || about.f_type == OVERLAYFS_SUPER_MAGIC,
        .out_of_files = about.f_files > 0 && about.f_ffree == 0,
        .free_bytes = { about.f_blocks > 0 ? TPV_KNOWN : TPV_UNSUPPORTED,
                        (uint64_t)about.f_bavail * (uint64_t)about.f_bsize },
    };
}

/* A process, since a thread that a mount holds beyond SIGKILL would keep the rank and its GPU. So
 * it holds none of the rank's descriptors either. */
static _Noreturn void serve(const struct tpv_folders *folders, int fd)
{
    dup2(fd, STDIN_FILENO);
    tpv_close_from(STDIN_FILENO + 1);
    for (int i = 0; i < folders->count; i++) {
        const struct tpv_folder_answer answer = probe(i == 0 ? "." : folders->each[i].path);

        if (write(STDIN_FILENO, &answer, sizeof answer) < 0)
            break;
    }
    _exit(0);
}

void tpv_folders_ask(struct tpv_folders *folders, const char *node, bool in_container)
{
    int ends[2];

    find(folders, node, in_container);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    folders->began = tpv_now();
    if (tpv_process_fork(&folders->prober) == 0)
        serve(folders, ends[1]);
    close(ends[1]);
    folders->fd = ends[0];
    if (folders->prober.pid < 0)
        close(ends[0]);
}

static bool is_ready(int fd, double deadline)
{
    struct pollfd entry = { fd, POLLIN };

    /* Our own wait is no hang. */
    for (int wait = 0; poll(&entry, 1, wait) <= 0; wait = POLL_MILLISECONDS) {
        if (tpv_now() >= deadline)
            return false;
        tpv_trace_tick();
    }
    return true;
}

void tpv_folders_await(struct tpv_folders *folders, double seconds, double deadline)
{
    for (int i = 0; folders->prober.pid > 0 && i < folders->count; i++) {
        struct tpv_folder *folder = &folders->each[i];
        const bool ready = is_ready(folders->fd, TPV_MIN(folders->began + seconds, deadline));

        folder->answered = ready && read(folders->fd, &folder->answer, sizeof folder->answer) ==
                                        sizeof folder->answer;
        /* A prober that was killed says nothing of the folder. */
        folder->asked = folder->answered || !ready;
        if (!folder->answered)
            break;
    }
    folders->waited = tpv_now() - folders->began;
    tpv_folders_close(folders);
}

void tpv_folders_close(struct tpv_folders *folders)
{
    if (folders->prober.pid <= 0)
        return;
    if (!tpv_process_has_ended(&folders->prober))
        kill(folders->prober.pid, SIGKILL);
    tpv_process_ends_by(&folders->prober, tpv_now() + REAP_SECONDS);
    close(folders->fd);
    folders->prober.pid = 0;
}

/* A job may well write nothing where it works, but its output is lost without room. */
static void judge_room(struct tpv_judge *judge, const struct tpv_folder *folder, const char *name)
{
    const struct tpv_folder_answer *answer = &folder->answer;
    const uint64_t bytes = answer->free_bytes.value;
    const bool full = tpv_known(answer->free_bytes) && bytes == 0;
    struct tpv_finding draft = { TPV_ID_FOLDER, TPV_WARN, "Make room there, or use another folder.",
                                 .evidence = { TPV_FIGURE("free_bytes", bytes) } };

    if (answer->read_only && (answer->image || strcmp(folder->path, "/") == 0)) {
        tpv_result_note(judge->res, "the working folder is in a read-only image");
    } else if (answer->read_only) {
        /* A container may see a folder so while the file in it is open for writing. */
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_FOLDER, .verdict = TPV_WARN,
                                   .remedy = "If the job writes there, mount it for writing, and "
                                             "look for disk errors in the kernel log."),
                       "%s is read-only", name);
    } else if (full || answer->out_of_files) {
        draft.verdict = full && folder->output ? TPV_SETUP : TPV_WARN;
        tpv_judge_find(judge, &draft, "%s is full%s", name,
                       full ? "" : ": it can hold no more files");
    } else if (tpv_known(answer->free_bytes) &&
               (double)bytes < tpv_judge_threshold(judge, TPV_THRESHOLD_FOLDER_ROOM) * TPV_MIB) {
        tpv_judge_find(judge, &draft, "%s is nearly full, with %s free", name, TPV_SIZE(bytes));
    }
}

static bool is_mount_broken(int problem)
{
    return problem == EIO || problem == ESTALE || problem == ENOTCONN || problem == ETIMEDOUT ||
           problem == EHOSTDOWN || problem == ESHUTDOWN || problem == ECONNABORTED;
}

void tpv_judge_folders(struct tpv_judge *judge, const struct tpv_folders *folders)
{
    for (const struct tpv_folder *f = folders->each; f < folders->each + folders->count; f++) {
        const bool patient =
            folders->waited >= tpv_threshold(judge->settings, TPV_THRESHOLD_FOLDER_WAIT);
        char name[320] = "";

        tpv_text_append(name, sizeof name, "the job's %s folder %s",
                        f == folders->each ? "working" : "output", f->path);
        tpv_text_clean(name);
        if (!f->asked || (f->answer.problem && !is_mount_broken(f->answer.problem))) {
            tpv_result_note(judge->res, "%s could not be examined", name);
            continue;
        }
        tpv_judge_count(judge, TPV_ID_FOLDER);
        if (!f->answered)
            tpv_judge_find(
                judge,
                TPV_FINDING(TPV_ID_FOLDER, .verdict = patient ? TPV_SETUP : TPV_WARN,
                            .evidence = { TPV_FIGURE("waited_seconds", folders->waited) }),
                "%s does not answer", name);
        else if (f->answer.problem)
            tpv_judge_find(judge, TPV_FINDING(TPV_ID_FOLDER), "%s cannot be used: %s", name,
                           strerror(f->answer.problem));
        else
            judge_room(judge, f, name);
    }
}
