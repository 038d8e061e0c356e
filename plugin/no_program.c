#include "plugin/no_program.h"

#include "plugin/restart.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RESTARTED "TP_VALIDATE_PLUGIN_NO_PROGRAM"

static int real_stderr = -1;
static const char *program;

/* Gives srun its standard error back, and returns what it wrote meanwhile. */
static const char *release(void)
{
    static char held[16384];

    if (real_stderr < 0)
        return "";
    fflush(stderr);
    const ssize_t got = pread(STDERR_FILENO, held, sizeof held - 1, 0);
    held[got > 0 ? got : 0] = '\0';
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    real_stderr = -1;
    return held;
}

static void restart(void)
{
    struct tpv_strings argv = { 0 };

    tpv_strings_of_process(&argv);
    tpv_strings_add(&argv, "%s", program);
    tpv_restart(&argv, RESTARTED "=1");
    tpv_strings_clear(&argv);
}

static void at_exit(void)
{
    const char *held = release();

    if (strstr(held, "No command given"))
        restart();
    fputs(held, stderr);
}

void tpv_no_program_watch(const char *stand_in)
{
    if (program || getenv(RESTARTED))
        return;
    program = stand_in;

    const int holder = memfd_create("stderr", MFD_CLOEXEC);
    if (holder < 0)
        return;
    if (atexit(at_exit) == 0)
        real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (real_stderr >= 0)
        dup2(holder, STDERR_FILENO);
    close(holder);
}

bool tpv_no_program_settle(void)
{
    const bool restarted = getenv(RESTARTED);

    fputs(release(), stderr);
    unsetenv(RESTARTED);
    return restarted;
}
