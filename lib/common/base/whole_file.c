#include "common/base/whole_file.h"

#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct target {
    char path[PATH_MAX];
    char draft[PATH_MAX + 64];
    bool stream; /* a device, a pipe or an open descriptor, which must not be replaced */
    bool exists;
    mode_t mode;
};

static int refuse(const char *path, struct tpv_error *err)
{
    return tpv_fail(err, TPV_ID_REPORT_FILE, "cannot write the report to %.400s: %s", path,
                    strerror(errno));
}

static bool names_descriptor(const char *path)
{
    return strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           strncmp(path, "/proc/", strlen("/proc/")) == 0;
}

/* Another user's symbolic link is replaced rather than followed, since a prolog writes as root. */
static bool is_trusted_link(const char *path)
{
    struct stat info;

    return lstat(path, &info) == 0 && S_ISLNK(info.st_mode) &&
           (info.st_uid == geteuid() || info.st_uid == 0);
}

static int find_target(const char *path, struct target *target)
{
    struct stat info;

    *target = (struct target){ .stream = names_descriptor(path) };
    if (target->stream || !is_trusted_link(path) || !realpath(path, target->path))
        tpv_text_copy(target->path, sizeof target->path, path);
    if (lstat(target->path, &info) < 0)
        return errno == ENOENT && !target->stream ? 0 : -1;
    if (S_ISLNK(info.st_mode) && !target->stream)
        return 0;
    if (S_ISDIR(info.st_mode)) {
        errno = EISDIR;
        return -1;
    }
    target->exists = true;
    target->mode = info.st_mode & ACCESSPERMS;
    target->stream |= !S_ISREG(info.st_mode);
    return faccessat(AT_FDCWD, target->path, W_OK, AT_EACCESS);
}

/* Beside the target, since only a rename within one file system is atomic. */
static int open_draft(struct target *target)
{
    const char *slash = strrchr(target->path, '/');
    const int folder = slash ? (int)(slash - target->path) + 1 : 0;
    int fd = -1;

    errno = EEXIST;
    for (int attempt = 0; fd < 0 && errno == EEXIST && attempt < 100; attempt++) {
        snprintf(target->draft, sizeof target->draft, "%.*s.tp-validate.%ld.%d", folder,
                 target->path, (long)getpid(), attempt);
        fd = open(target->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    return fd;
}

int tpv_whole_file_check(const char *path, struct tpv_error *err)
{
    struct target target;

    if (find_target(path, &target) < 0)
        return refuse(path, err);
    if (target.stream)
        return 0;

    const int fd = open_draft(&target);
    if (fd < 0)
        return refuse(path, err);
    close(fd);
    unlink(target.draft);
    return 0;
}

static int write_all(int fd, const char *text)
{
    for (size_t left = strlen(text); left;) {
        const ssize_t written = write(fd, text, left);

        if (written < 0 && errno != EINTR)
            return -1;
        text += TPV_MAX(written, 0);
        left -= (size_t)TPV_MAX(written, 0);
    }
    return 0;
}

/* Closes fd. A network file system may report a failed write only then. */
static int settle(int fd, int status)
{
    const int cause = errno;

    if (close(fd) < 0)
        return -1;
    errno = cause;
    return status;
}

/* O_NONBLOCK refuses a pipe that nobody reads, where opening it would hang. */
static int write_stream(const struct target *target, const char *text)
{
    const int fd = open(target->path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0)
        return -1;
    return settle(fd, fcntl(fd, F_SETFL, O_APPEND) < 0 ? -1 : write_all(fd, text));
}

static int replace_file(struct target *target, const char *text)
{
    const int fd = open_draft(target);

    if (fd < 0)
        return -1;
    if (target->exists)
        fchmod(fd, target->mode);
    if (settle(fd, write_all(fd, text) < 0 ? -1 : fdatasync(fd)) == 0 &&
        rename(target->draft, target->path) == 0)
        return 0;

    const int cause = errno;
    unlink(target->draft);
    errno = cause;
    return -1;
}

int tpv_whole_file_write(const char *path, const char *text, struct tpv_error *err)
{
    struct target target;
    int status = text ? find_target(path, &target) : -1;

    if (status == 0)
        status = target.stream ? write_stream(&target, text) : replace_file(&target, text);
    return status < 0 ? refuse(path, err) : 0;
}
