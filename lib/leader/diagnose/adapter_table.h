/* The transfers of the rdma check, added up for each adapter's port. */
#ifndef TPV_DIAGNOSE_ADAPTER_TABLE_H
#define TPV_DIAGNOSE_ADAPTER_TABLE_H

#include "common/base/map.h"
#include "common/model/transfer.h"

/* The transfers of one sort. A rail's count for both of their ends. */
struct tpv_port_tally {
    int passed, failed, slow;           /* the slow have passed too */
    const struct tpv_transfer *failure; /* wrong data, if there was any */
    const struct tpv_transfer *fastest;
};

struct tpv_port_row {
    const struct tpv_transfer *own; /* any of them, for its names and settings */
    struct tpv_port_tally host, gpu, out, in;
    struct tpv_port_row *partners[4];
    int npartners;
    bool told; /* a finding has named it */
};

struct tpv_port_table {
    struct tpv_map by_name;
    TPV_ARRAY(struct tpv_port_row *) rows; /* by rank */
};

/* False without memory. The table points into the transfers, and is freed with its map. */
bool tpv_port_table_fill(struct tpv_port_table *table, struct tpv_transfers transfers,
                         double percent);

/* The row of a transfer's sender, and of its other end; or NULL. */
struct tpv_port_row *tpv_port_sender(const struct tpv_port_table *table,
                                     const struct tpv_transfer *transfer);
struct tpv_port_row *tpv_port_receiver(const struct tpv_port_table *table,
                                       const struct tpv_transfer *transfer);

#endif
