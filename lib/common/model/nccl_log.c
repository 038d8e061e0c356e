/* The forms are those of NCCL 2.18 to 2.32, and of aws-ofi-nccl. */
#include "common/model/nccl_log.h"

#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NCCL cuts its own lines at 1 or 2 KiB. */
#define CHUNK_BYTES (16 * TPV_KIB)

/* What follows the words, or NULL. */
static const char *after(const char *text, const char *words)
{
    const char *found = text ? strcasestr(text, words) : NULL;

    return found ? found + strlen(words) : NULL;
}

static int number_at(const char *text)
{
    const long number = text ? strtol(text, NULL, 10) : 0;

    return number > 0 && number < 1 << 30 ? (int)number : 0;
}

#define TAKE(field, text, ends) take_until(field, sizeof(field), text, ends)
static void take_until(char *out, size_t size, const char *text, const char *ends)
{
    snprintf(out, size, "%.*s", (int)strcspn(text, ends), text);
    tpv_text_clean(out);
}

struct tpv_nccl_line tpv_nccl_line(const char *line)
{
    const char *mark = strstr(line, " NCCL "), *nvls = strstr(line, "nvls.cc:");
    const size_t length = strlen(" NCCL INFO ");

    if (!mark || strnlen(mark, length) < length)
        return (struct tpv_nccl_line){ 0 };

    const bool warning = strncmp(mark, " NCCL WARN ", length) == 0;
    return (struct tpv_nccl_line){ mark + length, warning, warning && nvls && nvls < mark };
}

/* NULL for a number past those that are kept. */
static struct tpv_nccl_adapter *adapter_at(struct tpv_nccl_account *account, const char *number)
{
    const int index = number_at(number);

    if (index >= TPV_NCCL_ADAPTERS)
        return NULL;
    account->nadapters = TPV_MAX(account->nadapters, index + 1);
    return &account->adapters[index];
}

static void read_adapters(struct tpv_nccl_account *account, const char *text)
{
    struct tpv_nccl_adapter *adapter;
    const char *rest;

    /* "[0]mlx5_0:1/IB [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE} [RO]; OOB ..." */
    for (rest = after(text, "NET/IB : Using"); (rest = after(rest, " ["));) {
        const char *name = rest + strspn(rest, "0123456789");

        if (name > rest && *name == ']' && name[1] != ' ' && (adapter = adapter_at(account, rest)))
            TAKE(adapter->name, name + strspn(name, "]={[0123456789 "), ":");
    }

    /* From 2.24, one line for each adapter, or for each pair that NCCL has joined. */
    if ((rest = after(text, "Made virtual device [")) && after(rest, "name=") &&
        (adapter = adapter_at(account, rest))) {
        TAKE(adapter->name, after(rest, "name="), " ");
        adapter->mbps = number_at(after(rest, "speed="));
    }

    /* "NET/IB : GPU Direct RDMA Enabled for HCA 0 'mlx5_0'", whatever the network. */
    if ((rest = after(after(text, "GPU Direct RDMA "), "abled for HCA "))) {
        const enum tpv_nccl_use use = strstr(text, "RDMA Enabled") ? TPV_USE_ON : TPV_USE_OFF;

        account->gpudirect = TPV_MAX(account->gpudirect, use);
        if (after(rest, "'") && (adapter = adapter_at(account, rest)))
            TAKE(adapter->name, after(rest, "'"), "'");
    }
}

/* "Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/3(1)/GDRDMA", or via P2P/... or SHM/... */
static void read_connection(struct tpv_nccl_account *account, const char *text)
{
    const char *way = after(text, " via "), *adapter = after(after(way, "NET/"), "/");

    if (!way || !strstr(text, " -> "))
        return;
    account->connections.peer += strncmp(way, "P2P", 3) == 0;
    account->connections.shared_memory += strncmp(way, "SHM", 3) == 0;
    if (strncmp(way, "P2P/MNNVL", 9) == 0)
        account->mnnvl = TPV_USE_ON;
    if (!adapter)
        return;
    account->connections.network++;
    account->connections.direct += strstr(adapter, "/GDRDMA") != NULL;
    if (!account->own_adapter[0] && number_at(adapter) < TPV_NCCL_ADAPTERS)
        TAKE(account->own_adapter, account->adapters[number_at(adapter)].name, "");
}

/* A process has several communicators, of which small ones go without NVLS and MNNVL. So the
 * highest use stands. */
static void read_nvlink(struct tpv_nccl_account *account, const char *text)
{
    const char *channels = strstr(text, " nvls channels"), *rest;
    char uuid[40], clique[16];

    while (channels && channels > text && channels[-1] != ' ')
        channels--;
    if (channels)
        account->nvls = TPV_MAX(account->nvls, number_at(channels) ? TPV_USE_ON : TPV_USE_OFF);
    if (strstr(text, "Failed to bind NVLink SHARP"))
        account->nvls = TPV_USE_FAILED;

    if ((rest = after(after(text, " localRank "), " MNNVL ")))
        account->mnnvl = TPV_MAX(account->mnnvl, number_at(rest) ? TPV_USE_ON : TPV_USE_OFF);
    if ((rest = after(text, " cliqueSize ")))
        account->clique = TPV_MAX(account->clique, number_at(rest));
    if ((rest = after(text, " fabric UUID ")) && after(rest, "cliqueId ")) {
        TAKE(uuid, rest, " ");
        TAKE(clique, after(rest, "cliqueId "), " ");
        if (uuid[strspn(uuid, "0.")])
            snprintf(account->domain, sizeof account->domain, "%s/%s", uuid, clique);
    }
}

static void read_warning(struct tpv_nccl_account *account, const char *text)
{
    char warning[TPV_NCCL_WARNING_TEXT];

    TAKE(warning, text, "");
    for (int i = 0; i < account->nwarnings; i++)
        if (strcmp(account->warnings[i], warning) == 0)
            return;
    if (account->nwarnings == TPV_NCCL_WARNINGS) {
        memmove(account->warnings, account->warnings + 1,
                (size_t)--account->nwarnings * sizeof warning);
        account->nharmless -= account->nharmless > 0;
    }
    memcpy(account->warnings[account->nwarnings++], warning, sizeof warning);
}

void tpv_nccl_account_add(struct tpv_nccl_account *account, struct tpv_nccl_line line)
{
    const char *text = line.text, *rest;

    if (!text)
        return;
    TAKE(account->last_words, text, "");
    if (line.warning)
        read_warning(account, text);
    if (strstr(text, "Init COMPLETE"))
        account->nharmless = account->nwarnings;
    if ((rest = after(text, "Using network ")))
        TAKE(account->network, rest, "");
    if ((rest = after(text, "Loaded net plugin "))) {
        const char *version = strstr(rest, " (v");

        snprintf(account->plugin, sizeof account->plugin, "%.*s",
                 (int)(version ? (size_t)(version - rest) : strlen(rest)), rest);
        tpv_text_clean(account->plugin);
    }
    if ((rest = after(text, "NET/OFI Selected provider is ")))
        TAKE(account->provider, rest, " ,;");
    read_adapters(account, text);
    read_connection(account, text);
    read_nvlink(account, text);
}

void tpv_nccl_log_read(int fd, size_t *offset, void (*take)(void *arg, const char *line), void *arg)
{
    char chunk[CHUNK_BYTES + 1];

    for (ssize_t got; (got = pread(fd, chunk, CHUNK_BYTES, (off_t)*offset)) > 0;) {
        char *line = chunk;

        for (char *end; (end = memchr(line, '\n', (size_t)(chunk + got - line))); line = end + 1) {
            *end = '\0';
            take(arg, line);
        }
        if (line == chunk && (size_t)got < CHUNK_BYTES)
            return; /* it is still being written */
        *offset += line == chunk ? CHUNK_BYTES : (size_t)(line - chunk);
    }
}

const char *tpv_nccl_log_wanted(void)
{
    const char *level = getenv("NCCL_DEBUG");

    return level && *level && strcasecmp(level, "VERSION") != 0 ? level : NULL;
}

bool tpv_nccl_uses_sockets(const struct tpv_nccl_account *account)
{
    return strcmp(account->network, "Socket") == 0 ||
           (strstr(account->network, "Libfabric") &&
            tpv_text_lists("tcp,sockets", account->provider));
}

enum tpv_nccl_use tpv_nccl_gpudirect(const struct tpv_nccl_account *account)
{
    if (account->connections.network)
        return account->connections.direct ? TPV_USE_ON : TPV_USE_OFF;
    return account->gpudirect == TPV_USE_OFF ? TPV_USE_OFF : TPV_USE_UNKNOWN;
}
