/* Any kernel log gives well-formed Xids and incidents, and driver loads clear the driver's. */
/* sources: lib/rank/health/kernel_log.c lib/rank/health/xid.c lib/rank/health/incidents.c */
#include "rank/health/kernel_log.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tpv_kernel_log log = { .since = 100, .until = 200 };
    const struct tpv_xid_log *xids = &log.xids;
    const int fd = memfd_create("kmsg", 0);

    FUZZ_REQUIRE(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    tpv_kernel_log_read(&log, fd);
    close(fd);

    FUZZ_REQUIRE(xids->count == 0 || memmem(data, size, "NVRM: ", 6));
    for (const struct tpv_xid *xid = xids->xids; xid < xids->xids + xids->count; xid++) {
        const struct tpv_xid *gravest = tpv_xid_gravest(xids, xid->address);

        FUZZ_REQUIRE(xid->class != TPV_XID_HARMLESS && gravest && gravest->class >= xid->class);
        FUZZ_REQUIRE(*tpv_xid_meaning(xid->code) && *tpv_xid_remedy(xid));
    }
    for (int i = 0; i < log.incidents.count; i++)
        FUZZ_REQUIRE(!strpbrk(log.incidents.each[i].subject, " \t\r\033") &&
                     !strpbrk(log.incidents.each[i].quote, "\t\r\033"));

    /* The first keeps what its own probe has found. */
    for (int loads = 0; loads < 2; loads++)
        tpv_kernel_log_parse(&log, "6,9,9,-;NVRM: loading NVIDIA UNIX");
    FUZZ_REQUIRE(!tpv_xid_gravest(xids, NULL));
    for (int i = 0; i < log.incidents.count; i++)
        FUZZ_REQUIRE(!log.incidents.each[i].kind->of_gpus);
    return 0;
}
