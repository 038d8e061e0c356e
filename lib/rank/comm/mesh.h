/* TCP connections among a team's ranks, each made when it is first needed. */
#ifndef TPV_RANK_COMM_MESH_H
#define TPV_RANK_COMM_MESH_H

#include "common/net/tcp.h"
#include "rank/comm/team.h"

struct tpv_mesh {
    const struct tpv_team *team;
    int listener;
    struct tpv_endpoint *endpoints;
    int *sockets; /* -1 until connected; NULL in a mesh that was never opened */
};

struct tpv_mesh_transfer {
    int peer; /* may be the rank itself */
    bool sending;
    void *data;
    size_t bytes;
};

/* Collective. */
int tpv_mesh_open(struct tpv_mesh *mesh, const struct tpv_team *team, const char *address,
                  struct tpv_error *err);
void tpv_mesh_close(struct tpv_mesh *mesh);

/* Carries out all of them at once; those with one peer and direction go in order. */
int tpv_mesh_transfer(struct tpv_mesh *mesh, const struct tpv_mesh_transfer *transfers,
                      size_t count, double deadline, struct tpv_error *err);

#endif
