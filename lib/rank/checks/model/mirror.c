#include "rank/checks/model/mirror.h"

#include "kernels/pattern.h"

#include <math.h>
#include <stdlib.h>

#define ALIGNMENT 16
#define GUARD_BYTE 0xa5

static size_t bytes_of(struct tpv_tensor tensor)
{
    return tensor.count * tpv_dtype_size(tensor.type);
}

static char *host_copy(const struct tpv_mirror *mirror, struct tpv_tensor tensor)
{
    return mirror->host + ((char *)tensor.data - mirror->device);
}

static void add_guard(struct tpv_mirror *mirror, size_t start)
{
    mirror->guards[mirror->nguards++] = start;
    mirror->used = tpv_round_up(start + TPV_GUARD_BYTES, ALIGNMENT);
    memset(mirror->host + start, GUARD_BYTE, mirror->used - start);
}

int tpv_mirror_open(struct tpv_mirror *mirror, struct tpv_run *run, size_t size,
                    struct tpv_error *err)
{
    *mirror = (struct tpv_mirror){
        .dev = run->dev,
        .host = malloc(size),
        .size = size,
        .guards = calloc(size / TPV_GUARD_BYTES, sizeof *mirror->guards),
    };
    if (!mirror->host || !mirror->guards)
        return tpv_fail_memory(err);
    add_guard(mirror, 0);
    return tpv_scratch(run, size, (void **)&mirror->device, err);
}

void tpv_mirror_close(struct tpv_mirror *mirror)
{
    free(mirror->host);
    free(mirror->guards);
}

struct tpv_tensor tpv_mirror_take(struct tpv_mirror *mirror, enum tpv_dtype type, int count)
{
    const struct tpv_tensor tensor = { mirror->device + mirror->used, type, (uint32_t)count };
    const size_t end = mirror->used + bytes_of(tensor);

    if (end + TPV_GUARD_BYTES + ALIGNMENT > mirror->size) {
        mirror->overflowed = true;
        return (struct tpv_tensor){ mirror->device, type, 0 };
    }
    memset(host_copy(mirror, tensor), tpv_dtype_is_float(type) ? 0xff : 0xa5, bytes_of(tensor));
    add_guard(mirror, end);
    return tensor;
}

struct tpv_tensor tpv_tensor_part(struct tpv_tensor whole, int first, int count)
{
    return (struct tpv_tensor){ (char *)whole.data + (size_t)first * tpv_dtype_size(whole.type),
                                whole.type, (uint32_t)count };
}

void tpv_mirror_fill(struct tpv_mirror *mirror, struct tpv_tensor tensor, const double *values)
{
    for (size_t i = 0; !mirror->overflowed && i < tensor.count; i++)
        tpv_store(host_copy(mirror, tensor), tensor.type, i, (float)values[i]);
}

double tpv_mirror_value(const struct tpv_mirror *mirror, struct tpv_tensor tensor, size_t index)
{
    const uint64_t bits = tpv_load_bits(host_copy(mirror, tensor), tensor.type, index);

    return tpv_dtype_is_float(tensor.type) ? tpv_decode(tensor.type, bits) : (double)bits;
}

int tpv_mirror_upload(struct tpv_mirror *mirror, struct tpv_error *err)
{
    if (mirror->overflowed)
        return tpv_fail_bug(err, "a model's tensors took more memory than it declared");
    return tpv_device_write(mirror->dev, mirror->device, mirror->host, mirror->used, err);
}

int tpv_mirror_download(struct tpv_mirror *mirror, struct tpv_result *res, struct tpv_error *err)
{
    size_t changed = 0;

    if (tpv_device_read(mirror->dev, mirror->host, mirror->device, mirror->used, err) < 0)
        return -1;
    for (size_t g = 0; g < mirror->nguards; g++)
        for (size_t i = 0; i < TPV_GUARD_BYTES; i++)
            changed += (uint8_t)mirror->host[mirror->guards[g] + i] != GUARD_BYTE;
    if (changed > 0)
        tpv_result_wrong(res, "%zu bytes beside an output were overwritten", changed);
    return 0;
}

void tpv_compare_within(struct tpv_comparison *comparison, const char *name,
                        struct tpv_tensor tensor, const double *expected, double limit)
{
    for (size_t i = 0; i < tensor.count; i++) {
        const double got = tpv_mirror_value(comparison->mirror, tensor, i);
        const double wanted = expected ? expected[i] : 0, error = fabs(got - wanted);

        if (!(error <= limit)) {
            tpv_result_wrong(comparison->res,
                             "%s: element %zu of %s is %.9g instead of %.9g (limit %.2g)",
                             comparison->label, i, name, got, wanted, limit);
            return;
        }
        if (error > comparison->worst * limit)
            comparison->worst = error / limit;
    }
}

void tpv_compare_exact(struct tpv_comparison *comparison, const char *name,
                       struct tpv_tensor tensor, const double *expected)
{
    tpv_compare_within(comparison, name, tensor, expected, 0);
}

double tpv_largest(const double *values, size_t count)
{
    double largest = 0;

    for (size_t i = 0; i < count; i++)
        largest = TPV_MAX(largest, fabs(values[i]));
    return largest;
}
