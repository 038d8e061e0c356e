#include "leader/control/own_files.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[PATH_MAX]; /* this library's */

/* At load time: the loader's name for the library can be relative, and the caller may move. */
__attribute__((constructor)) static void find_folder(void)
{
    Dl_info self;

    if (dladdr(folder, &self) && realpath(self.dli_fname, folder))
        *strrchr(folder, '/') = '\0';
}

/* A program lies beside this library once installed, and above it in a build tree. */
int tpv_own_program(const char *name, char path[static PATH_MAX], struct tpv_error *err)
{
    static const char *const places[] = { "tp-validate", ".." };

    for (size_t i = 0; folder[0] && i < TPV_COUNT(places); i++) {
        snprintf(path, PATH_MAX, "%s/%s/%s", folder, places[i], name);
        if (access(path, X_OK) == 0)
            return 0;
    }
    return tpv_fail(err, TPV_ID_RANK_PROGRAM, "the program %s/%s/%s is missing", folder, places[0],
                    name);
}

static const char *loaded_from(const char *soname)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;

    if (library) {
        dlinfo(library, RTLD_DI_LINKMAP, &map);
        dlclose(library);
    }
    return map ? map->l_name : soname;
}

static bool add(struct tpv_fds *order, const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd >= 0)
        order->at[order->count++] = fd;
    return fd >= 0;
}

int tpv_own_files_open(struct tpv_fds *order, struct tpv_error *err)
{
    /* These work only with the libc of their own release. */
    static const char *const with_libc[] = { LIBM_SO,       LIBPTHREAD_SO,  LIBDL_SO,
                                             LIBRT_SO,      "libutil.so.1", LIBRESOLV_SO,
                                             "libanl.so.1", "libmvec.so.1" };
    char path[PATH_MAX];
    const char *libc = loaded_from(LIBC_SO);
    const char *const needed[] = { path, loaded_from("libjansson.so.4"), loaded_from(LD_SO), libc };

    if (tpv_own_program(TPV_RANK_PROGRAM, path, err) < 0)
        return -1;
    for (size_t i = 0; i < TPV_COUNT(needed); i++)
        if (!add(order, needed[i]))
            return tpv_fail(err, TPV_ID_RANK_PROGRAM, "cannot open %s for the container: %s",
                            needed[i], strerror(errno));
    for (size_t i = 0; i < TPV_COUNT(with_libc); i++) {
        snprintf(path, sizeof path, "%.*s%s", (int)(basename(libc) - libc), libc, with_libc[i]);
        add(order, path);
    }
    return 0;
}
