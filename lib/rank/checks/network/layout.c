#include "rank/checks/network/layout.h"

#include <stdbool.h>
#include <stdlib.h>

int tpv_layout_open(struct tpv_layout *layout, const struct tpv_team *team, struct tpv_error *err)
{
    const int own = team->seats[team->rank].node;
    int highest = 0;

    for (int rank = 0; rank < team->size; rank++)
        highest = TPV_MAX(highest, team->seats[rank].node);

    bool *seen = calloc((size_t)highest + 1, sizeof *seen);
    *layout = (struct tpv_layout){ team, .node_ids = calloc((size_t)highest + 1, sizeof(int)) };
    if (!seen || !layout->node_ids) {
        free(seen);
        tpv_layout_close(layout);
        return tpv_fail_memory(err);
    }
    for (int rank = 0; rank < team->size; rank++) {
        const int id = team->seats[rank].node;

        if (!seen[id] && id == own)
            layout->node = layout->nodes;
        if (!seen[id])
            layout->node_ids[layout->nodes++] = id;
        seen[id] = true;
        layout->place += id == own && rank < team->rank;
        layout->node_size += id == own;
    }
    free(seen);
    return 0;
}

void tpv_layout_close(struct tpv_layout *layout)
{
    free(layout->node_ids);
    layout->node_ids = NULL;
}

int tpv_layout_rank(const struct tpv_layout *layout, int node, int place)
{
    for (int rank = 0; node >= 0 && place >= 0 && rank < layout->team->size; rank++)
        if (layout->team->seats[rank].node == layout->node_ids[node] && place-- == 0)
            return rank;
    return -1;
}
