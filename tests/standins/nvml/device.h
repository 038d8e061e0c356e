#ifndef TPV_TESTS_STANDINS_NVML_DEVICE_H
#define TPV_TESTS_STANDINS_NVML_DEVICE_H

#include "tests/standins/nvml/scenario.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

/* An older header lacks some of the prototypes, and a newer one deprecates others. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct nvmlDevice_st {
    int card;
    unsigned instance; /* 0: the card itself */
};

/* The scenario's next value for that key. */
nvmlReturn_t give(nvmlDevice_t device, const char *key, unsigned *out);

#endif
