#include "leader/diagnose/adapter_table.h"

#include <stdio.h>

struct port_key {
    char text[96];
};

static struct port_key key_of(int rank, const char *adapter, int port)
{
    struct port_key key;

    snprintf(key.text, sizeof key.text, "%d %d %s", rank, port, adapter);
    return key;
}

static struct tpv_port_row *find(const struct tpv_port_table *table, struct port_key key)
{
    const struct tpv_entry *entry = tpv_map_find(&table->by_name, key.text);

    return entry ? entry->data : NULL;
}

struct tpv_port_row *tpv_port_sender(const struct tpv_port_table *table,
                                     const struct tpv_transfer *transfer)
{
    return find(table, key_of(transfer->rank, transfer->adapter, transfer->port));
}

struct tpv_port_row *tpv_port_receiver(const struct tpv_port_table *table,
                                       const struct tpv_transfer *transfer)
{
    return find(table, key_of(transfer->peer, transfer->peer_adapter, transfer->peer_port));
}

static void count(struct tpv_port_tally *tally, const struct tpv_transfer *transfer, double percent)
{
    if (transfer->end != TPV_TRANSFER_PASSED) {
        tally->failed++;
        if (!tally->failure || transfer->end == TPV_TRANSFER_WRONG)
            tally->failure = transfer;
        return;
    }
    tally->passed++;
    tally->slow += tpv_transfer_is_slow(transfer, percent);
    if (!tally->fastest || transfer->gbps > tally->fastest->gbps)
        tally->fastest = transfer;
}

static void add_partner(struct tpv_port_row *row, struct tpv_port_row *partner)
{
    for (int i = 0; i < row->npartners; i++)
        if (row->partners[i] == partner)
            return;
    if (row->npartners < (int)TPV_COUNT(row->partners))
        row->partners[row->npartners++] = partner;
}

bool tpv_port_table_fill(struct tpv_port_table *table, struct tpv_transfers transfers,
                         double percent)
{
    struct tpv_pool *pool = &table->by_name.pool;

    TPV_FOR (t, transfers) {
        struct tpv_entry *entry =
            tpv_map_at(&table->by_name, key_of(t->rank, t->adapter, t->port).text);

        if (entry->data || !(entry->data = tpv_pool_alloc(pool, 1, sizeof(struct tpv_port_row))))
            continue;
        ((struct tpv_port_row *)entry->data)->own = t;
        TPV_PUSH(pool, table->rows, entry->data);
    }
    TPV_FOR (t, transfers) {
        struct tpv_port_row *sender = tpv_port_sender(table, t),
                            *receiver = tpv_port_receiver(table, t);

        if (!sender || !receiver)
            continue;
        if (t->route != TPV_ROUTE_RAIL) {
            count(t->route == TPV_ROUTE_GPU ? &sender->gpu : &sender->host, t, percent);
            continue;
        }
        count(&sender->out, t, percent);
        count(&receiver->in, t, percent);
        add_partner(sender, receiver);
        add_partner(receiver, sender);
    }
    return !pool->exhausted;
}
