#include "common/history/store.h"

#include "common/base/apart.h"
#include "common/base/clock.h"
#include "common/base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_SAFELY (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define MOST_READ (512 * TPV_KIB) /* from the end of a file that something else has filled */
#define LOCK_SECONDS 20.0

struct file_name {
    char text[PATH_MAX + NAME_MAX];
};

static struct file_name path_of(const struct tpv_history_file *file, const char *suffix)
{
    struct file_name path;

    snprintf(path.text, sizeof path.text, "%s/%s%s", file->folder, file->node, suffix);
    return path;
}

static int fail_at(const char *what, const char *path, struct tpv_error *err)
{
    return tpv_fail(err, TPV_ID_HISTORY_UNUSABLE, "cannot %s %.400s: %s", what, path,
                    strerror(errno));
}

static int refuse_unsafe(const char *path, struct tpv_error *err)
{
    return tpv_fail_with(err, TPV_ID_HISTORY_UNUSABLE,
                         "Give it to root alone, or name another folder with the key history.",
                         "others than root can write to %.400s", path);
}

int tpv_history_check_folder(const char *folder, struct tpv_error *err)
{
    struct stat about;

    if (stat(folder, &about) < 0)
        return errno == ENOENT ? 0 : fail_at("reach", folder, err);
    return tpv_is_roots_alone(&about) ? 0 : refuse_unsafe(folder, err);
}

bool tpv_history_was_damaged(const struct tpv_history_file *file)
{
    return access(path_of(file, TPV_DAMAGED_SUFFIX).text, F_OK) == 0;
}

static char *read_all(int fd, const char *path, size_t *size, struct tpv_error *err)
{
    struct stat about = { 0 };

    if (fd >= 0 && (fstat(fd, &about) < 0 || !tpv_is_roots_alone(&about))) {
        refuse_unsafe(path, err);
        return NULL;
    }

    const size_t wanted = TPV_MIN((size_t)about.st_size, MOST_READ);
    char *text = malloc(wanted + 1);
    const ssize_t got = text && wanted ? pread(fd, text, wanted, about.st_size - (off_t)wanted) : 0;
    if (!text || got < 0) {
        fail_at("read", path, err);
        free(text);
        return NULL;
    }
    text[got] = '\0';
    *size = (size_t)got;
    return text;
}

char *tpv_history_load(const struct tpv_history_file *file, size_t *size, struct tpv_error *err)
{
    const struct file_name path = path_of(file, TPV_HISTORY_SUFFIX);
    const int fd = open(path.text, O_RDONLY | OPEN_SAFELY);

    if (fd < 0 && errno != ENOENT) {
        fail_at("read", path.text, err);
        return NULL;
    }

    char *text = read_all(fd, path.text, size, err);
    if (fd >= 0)
        close(fd);
    return text;
}

/* The writer before may have replaced the file. Where the file system has no locks, lines still
 * arrive whole, since one host writes them. */
static int open_locked(const char *path, struct stat *about)
{
    for (const double deadline = tpv_now() + LOCK_SECONDS; tpv_now() < deadline; tpv_sleep(0.001)) {
        const int fd = open(path, O_RDWR | O_APPEND | O_CREAT | OPEN_SAFELY, 0644);
        struct stat named;

        if (fd < 0 ||
            ((flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) && fstat(fd, about) == 0 &&
             stat(path, &named) == 0 && named.st_ino == about->st_ino))
            return fd;
        close(fd);
    }
    errno = EWOULDBLOCK;
    return -1;
}

static int append(int fd, off_t size, struct tpv_events events)
{
    char last = '\n', *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return -1;
    if (size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n')
        fputc('\n', out);
    TPV_FOR (event, events)
        tpv_event_write(out, event);
    errno = ENOSPC; /* for a write that is merely short */

    const bool written = fclose(out) == 0 && write(fd, text, length) == (ssize_t)length;
    free(text);
    return written ? 0 : -1;
}

static int replace(const struct tpv_history_file *file, struct tpv_events events,
                   struct tpv_error *err)
{
    const struct file_name path = path_of(file, TPV_HISTORY_SUFFIX),
                           draft = path_of(file, ".draft");
    const int fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | OPEN_SAFELY, 0644);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

    if (!out)
        return fail_at("write", draft.text, err);
    tpv_history_thin(out, events);

    const bool written = fflush(out) == 0 && !ferror(out) && fsync(fd) == 0;
    if (events.damaged)
        link(path.text, path_of(file, TPV_DAMAGED_SUFFIX).text);
    if (fclose(out) == 0 && written && rename(draft.text, path.text) == 0)
        return 0;
    fail_at("write", draft.text, err);
    unlink(draft.text);
    return -1;
}

static int rewrite(const struct tpv_history_file *file, int fd, struct tpv_error *err)
{
    struct tpv_pool pool = { 0 };
    size_t size;
    char *text = read_all(fd, path_of(file, TPV_HISTORY_SUFFIX).text, &size, err);

    if (!text)
        return -1;

    const struct tpv_events events = tpv_events_read(text, size, &pool);
    const int result =
        pool.exhausted ? tpv_fail_memory(err)
        : events.later ? tpv_fail(err, TPV_ID_HISTORY_UNUSABLE, "a later release has written to it")
                       : replace(file, events, err);
    tpv_pool_free(&pool);
    free(text);
    return result;
}

int tpv_history_add(const struct tpv_history_file *file, struct tpv_events events, bool mend,
                    struct tpv_error *err)
{
    const struct file_name path = path_of(file, TPV_HISTORY_SUFFIX);
    const mode_t mask = umask(022);
    struct stat about;
    int fd = -1;

    mkdir(file->folder, 0755);

    int result = tpv_history_check_folder(file->folder, err);
    while (result == 0) {
        if ((fd = open_locked(path.text, &about)) < 0) {
            result = fail_at("write", path.text, err);
        } else if (mend || about.st_size > (off_t)TPV_HISTORY_BYTES) {
            result = rewrite(file, fd, err);
            mend = false;
            close(fd);
        } else {
            result = append(fd, about.st_size, events);
            result = close(fd) < 0 || result < 0 ? fail_at("write", path.text, err) : 0;
            break;
        }
    }
    umask(mask);
    return result;
}

struct addition {
    const struct tpv_history_file *file;
    struct tpv_events events;
    bool mend;
};

static int add(const void *arg, FILE *out, struct tpv_error *err)
{
    const struct addition *addition = arg;

    (void)out;
    return tpv_history_add(addition->file, addition->events, addition->mend, err);
}

int tpv_history_add_apart(const struct tpv_history_file *file, struct tpv_events events, bool mend,
                          double seconds, struct tpv_error *err)
{
    return tpv_apart(add, &(struct addition){ file, events, mend }, seconds, NULL, NULL, err);
}
