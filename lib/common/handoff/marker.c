#include "common/handoff/marker.h"

#include "common/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define OPEN_SAFELY (O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define STALE_SECONDS (30 * 24 * 3600)

/* slurm/epilog.sh.in knows these names too. */
static const char *const prefixes[] = {
    [TPV_MARKER_RETEST] = "retest-",     [TPV_MARKER_UNLOGGED] = "unlogged-",
    [TPV_MARKER_BARRED] = "barred-",     [TPV_MARKER_SINCE] = "since-",
    [TPV_MARKER_AFTER] = "after-",       [TPV_MARKER_FAILED] = "failed-",
    [TPV_MARKER_PARTNERS] = "partners-",
};

struct path {
    char text[PATH_MAX + NAME_MAX];
};

static struct path path_of(const struct tpv_marker *marker)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/%s", marker->folder, marker->name);
    return path;
}

/* Several slurmd daemons can share a host, so the name holds the node's. */
struct tpv_marker tpv_marker(const char *folder, enum tpv_marker_kind kind, unsigned job)
{
    const char *node = getenv("SLURMD_NODENAME");
    struct tpv_marker marker;

    tpv_text_copy(marker.folder, sizeof marker.folder, folder);
    snprintf(marker.name, sizeof marker.name, "%s%s-%u", prefixes[kind], node ? node : "", job);
    return marker;
}

int tpv_marker_leave(const struct tpv_marker *marker, const char *text)
{
    mkdir(marker->folder, 0755);

    const int fd = open(path_of(marker).text, O_WRONLY | O_CREAT | O_TRUNC | OPEN_SAFELY, 0600);
    if (fd < 0)
        return -1;

    const ssize_t written = write(fd, text, strlen(text));
    const int cause = errno;
    close(fd);
    errno = cause;
    return written < 0 ? -1 : 0;
}

int tpv_marker_open(const struct tpv_marker *marker, char *text, size_t size)
{
    const int fd = open(path_of(marker).text, O_RDONLY | OPEN_SAFELY);
    struct stat about;

    if (fd < 0)
        return -1;
    if (fstat(fd, &about) < 0 || about.st_uid != geteuid()) {
        close(fd);
        return -1;
    }
    if (size > 0) {
        const ssize_t got = read(fd, text, size - 1);

        text[got > 0 ? got : 0] = '\0';
    }
    return fd;
}

double tpv_marker_age(const struct tpv_marker *marker)
{
    const int fd = tpv_marker_open(marker, NULL, 0);
    struct stat about;

    if (fd < 0)
        return INFINITY;

    const double age = fstat(fd, &about) == 0 ? difftime(time(NULL), about.st_mtime) : INFINITY;
    close(fd);
    return age;
}

bool tpv_marker_take(const struct tpv_marker *marker, char *text, size_t size)
{
    const int fd = tpv_marker_open(marker, text, size);

    if (fd < 0)
        return false;
    close(fd);
    return unlink(path_of(marker).text) == 0;
}

void tpv_markers_sweep(const char *folder)
{
    DIR *entries = opendir(folder);
    struct stat about;

    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        for (size_t i = 0; i < TPV_COUNT(prefixes); i++)
            if (strncmp(entry->d_name, prefixes[i], strlen(prefixes[i])) == 0 &&
                fstatat(dirfd(entries), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) == 0 &&
                time(NULL) - about.st_mtime > STALE_SECONDS)
                unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
}
