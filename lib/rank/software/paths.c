#include "rank/software/paths.h"

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"

#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* It needs milliseconds, but a shared file system may be slow when a large job starts. */
#define LOADER_SECONDS 30

bool tpv_path_exists(tpv_path out, const char *format, ...)
{
    tpv_path path;
    va_list args;

    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    tpv_text_copy(out, sizeof path, access(path, F_OK) == 0 ? path : "");
    return out[0];
}

bool tpv_path_matches(tpv_path out, const char *folder, const char *pattern)
{
    glob_t found;

    tpv_file_list(&found, folder, pattern);
    tpv_text_copy(out, sizeof(tpv_path), found.gl_pathc ? found.gl_pathv[found.gl_pathc - 1] : "");
    globfree(&found);
    return out[0];
}

static bool is_runnable(const char *path)
{
    struct stat about;

    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

bool tpv_path_of_command(tpv_path out, const char *name)
{
    const char *folders = strchr(name, '/') ? NULL : getenv("PATH");

    while (folders && *folders) {
        const int length = (int)strcspn(folders, ":");

        if (tpv_path_exists(out, "%.*s%s%s", length, folders, length ? "/" : "", name) &&
            is_runnable(out))
            return true;
        folders += length + (folders[length] == ':');
    }
    out[0] = '\0';
    return is_runnable(name) && tpv_path_exists(out, "%s", name);
}

void tpv_path_up(tpv_path path)
{
    char *slash = strrchr(path, '/');

    if (slash)
        *slash = '\0';
    else
        tpv_text_copy(path, sizeof(tpv_path), ".");
}

/* The first object is this program, which names the loader by its standard path. */
static int take_loader(struct dl_phdr_info *info, size_t size, void *out)
{
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_INTERP) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            *(const char **)out = (const char *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    return 1;
}

/* Of a line such as "\tlibnccl.so.2 => /usr/lib/libnccl.so.2 (0x7f0000000000)". A wheel's copy may
 * have a hash in its name. */
static bool take_library(const char *line, const char *stem, tpv_path out)
{
    const char *name = line + strspn(line, "\t "), *path = strstr(line, " => ");
    const char *end = strrchr(line, '(');

    if (strncmp(name, stem, strlen(stem)) != 0 || !path || !end || end < path + 6 ||
        !(strncmp(name + strlen(stem), ".so", 3) == 0 ||
          (name[strlen(stem)] == '-' && strspn(name + strlen(stem) + 1, "0123456789abcdef") >= 8)))
        return false;
    snprintf(out, sizeof(tpv_path), "%.*s", (int)(end - path) - 5, path + 4);
    return true;
}

bool tpv_path_of_linked(const char *object, tpv_path nccl, tpv_path cublas)
{
    /* Unlike --list, this goes on past a library that is missing. */
    static const char *const listing[] = { "LD_PRELOAD", "LD_AUDIT", "LD_DEBUG",
                                           "LD_TRACE_LOADED_OBJECTS=1" };
    const char *loader = NULL;
    char magic[SELFMAG + 1], *line = NULL;
    tpv_path real; /* $ORIGIN is the folder of the file itself, and not of a link to it */
    struct tpv_process process;
    size_t size = 0;
    bool found = false;

    dl_iterate_phdr(take_loader, (void *)&loader);
    if (!loader || !realpath(object, real) || tpv_file_bytes(magic, sizeof magic, real) < SELFMAG ||
        strcmp(magic, ELFMAG) != 0)
        return false;

    const char *const argv[] = { loader, real, NULL };
    const struct tpv_program program = { NULL, argv, listing, TPV_COUNT(listing),
                                         .output = memfd_create("tpv-linked", MFD_CLOEXEC) };
    FILE *output = fdopen(program.output, "r");
    if (!output)
        return false;
    if (tpv_process_spawn(&process, &program) == 0 &&
        !tpv_process_ends_by(&process, tpv_now() + LOADER_SECONDS))
        kill(process.pid, SIGKILL);
    rewind(output);
    while (getline(&line, &size, output) > 0) {
        found |= take_library(line, "libnccl", nccl);
        take_library(line, "libcublasLt", cublas);
    }
    free(line);
    fclose(output);
    return found;
}
