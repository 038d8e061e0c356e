/* The file that drives the stand-in NVML, named by TPV_NVML_SCENARIO. Each line is
 *
 *     CARD KEY VALUE...
 *
 * CARD is an index, or * for any. Successive calls get successive values, and then the last for
 * ever. A value is a number or a word, !N for NVML's error N, or `hang`. The last line that fits
 * decides; a key such as field.161.3 (field 161, link 3) is also served by a line for field.161.
 * Without lines the node has one healthy H100, which the defaults in scenario.c describe.
 *
 * `driver`, `serial` and `vbios` are words. `cluster` is a number, which ends the UUID of the
 * card's NVLink domain, and `clique` its part of that domain; both are 0 by default, as on an HGX
 * board. */
#ifndef TPV_TESTS_STANDINS_NVML_SCENARIO_H
#define TPV_TESTS_STANDINS_NVML_SCENARIO_H

#include <stddef.h>

#define SCENARIO_NOT_SUPPORTED 3

void scenario_load(void);

/* Both return NVML's code, which is NOT_SUPPORTED where no line fits. */
int scenario_text(int card, const char *key, char *out, size_t size);
int scenario_number(int card, const char *key, unsigned long long *out);

#endif
