#include "rank/health/nvml/query.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum tpv_answer tpv_nvml_answer(nvmlReturn_t result)
{
    switch ((int)result) {
    case NVML_SUCCESS:
        return TPV_KNOWN;
    case NVML_ERROR_FUNCTION_NOT_FOUND:
    case TPV_NVML_VERSION_MISMATCH:
        return TPV_MISSING;
    case NVML_ERROR_NO_PERMISSION:
        return TPV_DENIED;
    case NVML_ERROR_TIMEOUT:
    case NVML_ERROR_IRQ_ISSUE:
    case NVML_ERROR_CORRUPTED_INFOROM:
    case NVML_ERROR_UNKNOWN:
        return TPV_UNEXPECTED;
    case NVML_ERROR_OPERATING_SYSTEM:
        return TPV_BLOCKED;
    case NVML_ERROR_GPU_IS_LOST:
        return TPV_LOST;
    case NVML_ERROR_RESET_REQUIRED:
        return TPV_NEEDS_RESET;
    case NVML_ERROR_INSUFFICIENT_POWER:
        return TPV_UNPOWERED;
    default:
        return TPV_UNSUPPORTED;
    }
}

enum tpv_answer tpv_probe_record(struct tpv_probe *probe, const char *call, nvmlReturn_t result)
{
    const enum tpv_answer answer = tpv_nvml_answer(result);

    if ((answer >= TPV_BLOCKED || result == NVML_ERROR_TIMEOUT) && !probe->trouble.call)
        probe->trouble = (struct tpv_trouble){ answer, call, (int)result };
    return answer;
}

static uint64_t value_of(const nvmlFieldValue_t *field)
{
    enum { SIGNED_INT = 5, UNSIGNED_SHORT = 6 };

    switch ((int)field->valueType) {
    case NVML_VALUE_TYPE_DOUBLE:
        return field->value.dVal > 0 && field->value.dVal < 1e19 ? (uint64_t)field->value.dVal : 0;
    case NVML_VALUE_TYPE_UNSIGNED_INT:
    case SIGNED_INT:
        return field->value.uiVal;
    case UNSIGNED_SHORT:
        return field->value.uiVal & 0xffff;
    default:
        return field->value.ullVal;
    }
}

static void store(struct tpv_probe *probe, enum tpv_answer answer, const nvmlFieldValue_t *field,
                  struct tpv_reading *out)
{
    if (answer == TPV_KNOWN)
        answer = tpv_probe_record(probe, "nvmlDeviceGetFieldValues", field->nvmlReturn);
    /* A fall-back that has nothing to offer leaves the first reason standing. */
    if (answer == TPV_KNOWN || out->answer == TPV_UNSUPPORTED || out->answer == TPV_MISSING)
        *out = tpv_reading(answer, value_of(field));
}

void tpv_probe_fields(struct tpv_probe *probe, const struct tpv_field_query *fields, size_t count)
{
    nvmlFieldValue_t asked[TPV_MAX_FIELDS];
    struct tpv_reading *outs[TPV_MAX_FIELDS];
    int n = 0;

    for (size_t i = 0; i < count && n < TPV_MAX_FIELDS; i++) {
        if (tpv_known(*fields[i].out))
            continue;
        outs[n] = fields[i].out;
        asked[n++] = (nvmlFieldValue_t){ .fieldId = fields[i].id,
                                         .scopeId = fields[i].scope,
                                         .nvmlReturn = NVML_ERROR_NOT_SUPPORTED };
    }
    if (n == 0)
        return;

    const enum tpv_answer answer = TPV_ASK(probe, GetFieldValues, n, asked);
    for (int i = 0; i < n; i++)
        store(probe, answer, &asked[i], outs[i]);
}

void tpv_nvml_pci_text(const nvmlPciInfo_t *info, char *out, size_t size)
{
    const char *dot = memchr(info->busId, '.', sizeof info->busId - 1);

    /* NVML's own text has a longer domain than the kernel's, and capitals. */
    snprintf(out, size, "%04x:%02x:%02x.%c", info->domain, info->bus, info->device,
             dot && dot[1] ? dot[1] : '0');
}
