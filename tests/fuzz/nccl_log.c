/* Any log gives an account whose text is terminated and clean, and whose counts fit their arrays.
 */
/* sources: lib/common/model/nccl_log.c */
#include "common/model/nccl_log.h"
#include "common/base/text.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static void take(void *account, const char *line)
{
    tpv_nccl_account_add(account, tpv_nccl_line(line));
}

static void require_clean(const char *text, size_t size)
{
    char copy[TPV_NCCL_WARNING_TEXT];

    FUZZ_REQUIRE(strnlen(text, size) < size);
    tpv_text_copy(copy, sizeof copy, text);
    tpv_text_clean(copy);
    FUZZ_REQUIRE(strcmp(copy, text) == 0);
}
#define REQUIRE_CLEAN(field) require_clean(field, sizeof(field))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tpv_nccl_account account = { 0 };
    const int fd = memfd_create("log", 0);
    size_t offset = 0;

    FUZZ_REQUIRE(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    tpv_nccl_log_read(fd, &offset, take, &account);
    close(fd);

    FUZZ_REQUIRE(offset <= size && account.nadapters <= TPV_NCCL_ADAPTERS);
    FUZZ_REQUIRE(account.nharmless <= account.nwarnings && account.nwarnings <= TPV_NCCL_WARNINGS);
    FUZZ_REQUIRE(account.connections.direct <= account.connections.network);
    REQUIRE_CLEAN(account.network);
    REQUIRE_CLEAN(account.plugin);
    REQUIRE_CLEAN(account.provider);
    REQUIRE_CLEAN(account.domain);
    REQUIRE_CLEAN(account.own_adapter);
    REQUIRE_CLEAN(account.last_words);
    for (int i = 0; i < account.nadapters; i++)
        REQUIRE_CLEAN(account.adapters[i].name);
    for (int i = 0; i < account.nwarnings; i++)
        REQUIRE_CLEAN(account.warnings[i]);
    return 0;
}
