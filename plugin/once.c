#include "plugin/once.h"

#include "common/base/clock.h"
#include "plugin/signals.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define VARIABLE "SLURM_TP_VALIDATE_ONCE"
#define NAME "tp-validate-once"

static int token = -1; /* empty until the job has passed */

void tpv_once_offer(void)
{
    char path[64];

    if (token < 0)
        token = memfd_create(NAME, MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getpid(), token);
    if (token >= 0)
        setenv(VARIABLE, path, 1);
}

void tpv_once_forget(void)
{
    unsetenv(VARIABLE);
}

bool tpv_once_offered(void)
{
    return getenv(VARIABLE);
}

/* On another host the same path is somebody else's file. */
static int open_token(const char *path)
{
    char target[64] = "";

    if (!path || readlink(path, target, sizeof target - 1) < 0 ||
        strcmp(target, "/memfd:" NAME " (deleted)") != 0)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

enum tpv_once tpv_once_take(double seconds)
{
    const double deadline = tpv_now() + seconds;

    token = open_token(getenv(VARIABLE));
    if (token < 0)
        return TPV_ONCE_NO_TOKEN;
    tpv_signals_catch();
    while (flock(token, LOCK_EX | LOCK_NB) < 0 && tpv_now() < deadline && !tpv_signal_caught())
        tpv_sleep(0.02);
    tpv_signals_restore();
    if (tpv_signal_caught())
        exit(128 + tpv_signal_caught());
    if (lseek(token, 0, SEEK_END) == 0)
        return TPV_ONCE_OUR_TURN;
    tpv_once_release(false);
    return TPV_ONCE_DONE;
}

void tpv_once_release(bool passed)
{
    if (token < 0)
        return;
    if (passed && ftruncate(token, 1) < 0)
        perror("tp-validate will validate again");
    /* srun has forked a helper by now, whose copy would keep the lock. */
    flock(token, LOCK_UN);
    close(token);
    token = -1;
}
