/* Registered buffers and windows, without nccl.h, whose releases differ in them. */
#include "tests/standins/cluster/standin.h"

enum { INVALID_USAGE = 5 };

int ncclMemAlloc(void **memory, size_t bytes);
int ncclCommRegister(void *comm, void *memory, size_t bytes, void **handle);
int ncclCommWindowRegister(void *comm, void *memory, size_t bytes, void **window, int flags);

int ncclMemAlloc(void **memory, size_t bytes)
{
    return posix_memalign(memory, 4096, bytes);
}

int ncclCommRegister(void *comm, void *memory, size_t bytes, void **handle)
{
    (void)comm, (void)bytes;
    *handle = memory;
    return 0;
}

int ncclCommWindowRegister(void *comm, void *memory, size_t bytes, void **window, int flags)
{
    const char *fault = getenv("FAKE_WINDOWS");

    (void)comm, (void)bytes;
    *window = fault ? NULL : memory;
    return flags != 1 || (fault && strcmp(fault, "fails") == 0) ? INVALID_USAGE : 0;
}
