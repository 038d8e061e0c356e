/* A stand-in for an NCCL that can only tell its version, which is FAKE_NCCL_VERSION. */
#include <stdlib.h>

int ncclGetVersion(int *version);

int ncclGetVersion(int *version)
{
    const char *text = getenv("FAKE_NCCL_VERSION");

    *version = text ? (int)strtol(text, NULL, 10) : 22809;
    return 0;
}
