/* Any kernel log gives well-formed Xids, and a driver load clears them. */
/* sources: lib/rank/health/xid.c */
#include "rank/health/xid.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tpv_xid_log log = { .since = 100, .until = 200 };
    const int fd = memfd_create("kmsg", 0);

    FUZZ_REQUIRE(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    tpv_xid_read(&log, fd);
    close(fd);

    FUZZ_REQUIRE(log.count == 0 || memmem(data, size, "NVRM: ", 6));
    for (const struct tpv_xid *xid = log.xids; xid < log.xids + log.count; xid++) {
        const struct tpv_xid *gravest = tpv_xid_gravest(&log, xid->address);

        FUZZ_REQUIRE(xid->class != TPV_XID_HARMLESS && gravest && gravest->class >= xid->class);
        FUZZ_REQUIRE(*tpv_xid_meaning(xid->code) && *tpv_xid_remedy(xid));
    }
    tpv_xid_parse(&log, "6,9,9,-;NVRM: loading NVIDIA UNIX");
    FUZZ_REQUIRE(!tpv_xid_gravest(&log, NULL));
    return 0;
}
