#include "rank/software/libraries.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/base/trace.h"
#include "common/handoff/protocol.h"
#include "rank/software/python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* They run the command that follows their own options. */
#define WRAPPERS                                                                                   \
    "chrt,compute-sanitizer,ionice,ncu,nice,nohup,nsys,numactl,stdbuf,taskset,time,timeout"

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;

    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool from_preload(struct tpv_libraries *out)
{
    const void *symbol = dlsym(RTLD_DEFAULT, "ncclCommInitRank");
    Dl_info where;

    /* A profiler's wrapper has that call too. */
    return symbol && dladdr(symbol, &where) && strstr(basename(where.dli_fname), "libnccl.so") &&
           tpv_path_exists(out->nccl, "%s", where.dli_fname);
}

static void note_hidden(const struct tpv_python *python, const char *wheel,
                        struct tpv_libraries *out)
{
    tpv_path record;

    if (!tpv_python_has(python, "/nvidia_nccl_cu*.dist-info", record))
        return;

    const char *version = strchr(basename(record), '-') + 1;
    snprintf(out->hidden_version, sizeof out->hidden_version, "%.*s",
             (int)strspn(version, "0123456789.") - 1, version);
    tpv_text_copy(out->hidden, sizeof out->hidden, wheel);
}

/* PyTorch's own run path decides, and may yield to LD_LIBRARY_PATH. Others load the wheel. */
static bool from_python(const char *interpreter, struct tpv_libraries *out)
{
    struct tpv_python python;
    tpv_path torch, wheel = "", ignored;

    tpv_python_read(interpreter, &python);
    tpv_python_has(&python, "/nvidia/nccl/lib/" TPV_NCCL_SONAME, wheel);
    if (tpv_python_has(&python, "/torch/lib/libtorch_cuda.so", torch) &&
        tpv_path_of_linked(torch, out->nccl, out->cublas)) {
        if (wheel[0] && !is_same_file(wheel, out->nccl))
            note_hidden(&python, wheel, out);
    } else if (wheel[0]) {
        tpv_text_copy(out->nccl, sizeof out->nccl, wheel);
    } else if (tpv_path_exists(ignored, "%s/conda-meta", python.prefix)) {
        tpv_path_exists(out->nccl, "%s/lib/" TPV_NCCL_SONAME, python.prefix);
    }
    tpv_strings_clear(&python.folders);
    return out->nccl[0];
}

/* Past a wrapper and its options. */
static const char *const *find_program(const char *const *words, tpv_path path)
{
    bool wrapped = false;

    for (; *words; words++) {
        const bool wraps = tpv_text_lists(WRAPPERS, basename(*words));

        if (!wraps && **words != '-' && tpv_path_of_command(path, *words))
            return words;
        wrapped |= wraps;
        if (!wrapped)
            break;
    }
    return NULL;
}

static bool loader_has_nccl(void)
{
    return dlopen(TPV_NCCL_SONAME, RTLD_LAZY); /* which it then stays, as the one to test */
}

/* Many shells have conda's base active, and every host has some Python. So on a host those come
 * after the system's NCCL. */
static enum tpv_nccl_found guess(bool in_container, struct tpv_libraries *out)
{
    const char *conda = getenv("CONDA_DEFAULT_ENV");
    tpv_path python;

    if (tpv_python_of_prefix(getenv("VIRTUAL_ENV"), python) && from_python(python, out))
        return TPV_FOUND_ACTIVE;
    if (!(conda && strcmp(conda, "base") == 0) &&
        tpv_python_of_prefix(getenv("CONDA_PREFIX"), python) && from_python(python, out))
        return TPV_FOUND_ACTIVE;
    if ((in_container || !loader_has_nccl()) &&
        (tpv_path_of_command(python, "python") || tpv_path_of_command(python, "python3")) &&
        from_python(python, out))
        return TPV_FOUND_ACTIVE;
    return TPV_FOUND_LOADER;
}

static enum tpv_nccl_found search(const char *const *words, bool in_container,
                                  struct tpv_libraries *out)
{
    tpv_path program, python;

    if (from_preload(out))
        return TPV_FOUND_PRELOAD;
    words = words ? find_program(words, program) : NULL;
    if (!words)
        return guess(in_container, out);

    /* A tool such as conda or poetry is not of the environment in which it runs a command. */
    const bool runs_another =
        words[1] && strcmp(words[1], "run") == 0 &&
        tpv_text_lists("conda,hatch,mamba,micromamba,pdm,pipenv,pixi,poetry,uv", basename(program));
    if (runs_another ? tpv_python_of_runner(words, python) : tpv_python_of_program(program, python))
        return from_python(python, out) ? TPV_FOUND_PYTHON : TPV_FOUND_LOADER;
    if (tpv_path_of_linked(program, out->nccl, out->cublas))
        return TPV_FOUND_PROGRAM;
    return guess(in_container, out);
}

/* A folder may be the library's own, an installation's or a Python environment. */
static void from_option(const char *name, struct tpv_libraries *out)
{
    struct stat about;
    tpv_path python;

    if (stat(name, &about) < 0 || !S_ISDIR(about.st_mode))
        tpv_text_copy(out->nccl, sizeof out->nccl, name);
    else if (!tpv_path_exists(out->nccl, "%s/" TPV_NCCL_SONAME, name) &&
             !tpv_path_matches(out->nccl, name, "/lib*/" TPV_NCCL_SONAME) &&
             !(tpv_python_of_prefix(name, python) && from_python(python, out)))
        snprintf(out->nccl, sizeof out->nccl, "%s/" TPV_NCCL_SONAME, name);
}

/* In the same folder, or in the wheel of CUDA 12 or of a later release. */
static void find_cublas_beside(struct tpv_libraries *out)
{
    static const char *const patterns[] = { "/libcublasLt.so.[0-9][0-9]",
                                            "/../../cublas/lib/libcublasLt.so.[0-9][0-9]",
                                            "/../../cu[0-9]*/lib/libcublasLt.so.[0-9][0-9]" };
    tpv_path folder;

    tpv_text_copy(folder, sizeof folder, out->nccl);
    tpv_path_up(folder);
    for (size_t i = 0; i < TPV_COUNT(patterns) && !out->cublas[0] && strchr(out->nccl, '/'); i++)
        tpv_path_matches(out->cublas, folder, patterns[i]);
}

void tpv_libraries_find(const struct tpv_settings *settings, const char *program,
                        struct tpv_libraries *out)
{
    struct tpv_nccl_origin *origin = &out->origin;
    struct tpv_strings words = { 0 };
    struct tpv_error ignored;

    memset(out, 0, sizeof *out);
    *origin = (struct tpv_nccl_origin){ TPV_SOURCE_SYSTEM, TPV_FOUND_OPTION };
    if (strcmp(settings->nccl_library, TPV_NCCL_AUTO) == 0) {
        tpv_strings_split(&words, program ? program : "", "the program", &ignored);
        origin->found = search(words.list, settings->in_container, out);
        origin->source = out->nccl[0] ? TPV_SOURCE_ENVIRONMENT : TPV_SOURCE_SYSTEM;
    } else if (strcmp(settings->nccl_library, TPV_NCCL_SYSTEM) != 0) {
        from_option(settings->nccl_library, out);
        origin->source = TPV_SOURCE_OPTION;
    }
    if (settings->in_container && origin->source != TPV_SOURCE_OPTION)
        origin->source = TPV_SOURCE_CONTAINER;
    find_cublas_beside(out);
    tpv_strings_clear(&words);
}

const struct tpv_libraries *tpv_job_libraries(const struct tpv_settings *settings)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct tpv_libraries libraries;
    static bool searched;

    pthread_mutex_lock(&lock);
    if (!searched) {
        tpv_trace_enter(TPV_CALL_OTHER, "the search for NCCL");
        tpv_libraries_find(settings, getenv(TPV_ENV_PROGRAM), &libraries);
        tpv_trace_leave();
    }
    searched = true;
    pthread_mutex_unlock(&lock);
    return &libraries;
}
