/* What a mixture of experts does on the tokens' own rank: it chooses two experts for each token,
 * lays the rows out for them, and combines what comes back.
 *
 * Slot p is choice p % 2 of token p / 2. No address is ever read from memory, so damaged data can
 * give wrong results but no stray access. */
#ifndef TPV_KERNELS_ROUTER_H
#define TPV_KERNELS_ROUTER_H

#include "kernels/tensor.h"

#include <math.h>

#define TPV_CHOICES 2

struct tpv_router {
    uint64_t count;
    int tokens, features, experts, passes;
    struct tpv_tensor x, y;             /* [token][feature] */
    struct tpv_tensor dx, dy, dx_gate;  /* [token][pass][feature] */
    struct tpv_tensor logits, dlogits;  /* [token][expert], [token][pass][expert] */
    struct tpv_tensor chosen, scores;   /* [slot]: int32 and fp32 */
    struct tpv_tensor counts;           /* [expert]: int64 */
    struct tpv_tensor sent, returned;   /* [place][feature] */
    struct tpv_tensor dsent, dreturned; /* [place][pass][feature] */
};

TPV_FN int tpv_router_expert(const struct tpv_router *r, int slot)
{
    return ((const int32_t *)r->chosen.data)[slot];
}

/* Rows travel in the order of their experts, and then of their slots. */
TPV_FN int tpv_router_place(const struct tpv_router *r, int slot)
{
    const int expert = tpv_router_expert(r, slot);
    int place = 0;

    for (int p = 0; p < r->tokens * TPV_CHOICES; p++)
        place +=
            tpv_router_expert(r, p) < expert || (tpv_router_expert(r, p) == expert && p < slot);
    return place;
}

/* The lower index wins a tie. */
TPV_FN int tpv_router_best(const struct tpv_router *r, int token, int except)
{
    const int first = token * r->experts;
    int best = except == 0;

    for (int g = best + 1; g < r->experts; g++)
        if (g != except && tpv_get(r->logits, first + g) > tpv_get(r->logits, first + best))
            best = g;
    return best;
}

/* For each token. */
TPV_FN void tpv_router_choose_at(const struct tpv_router *r, uint64_t element)
{
    const int token = (int)element, slot = token * TPV_CHOICES;
    const int first = tpv_router_best(r, token, -1), second = tpv_router_best(r, token, first);
    const float odds = expf(tpv_get(r->logits, token * r->experts + second) -
                            tpv_get(r->logits, token * r->experts + first));

    ((int32_t *)r->chosen.data)[slot] = first;
    ((int32_t *)r->chosen.data)[slot + 1] = second;
    tpv_put(r->scores, slot, 1 / (1 + odds));
    tpv_put(r->scores, slot + 1, odds / (1 + odds));
}

/* For each expert. */
TPV_FN void tpv_router_count_at(const struct tpv_router *r, uint64_t expert)
{
    int64_t count = 0;

    for (int slot = 0; slot < r->tokens * TPV_CHOICES; slot++)
        count += tpv_router_expert(r, slot) == (int)expert;
    ((int64_t *)r->counts.data)[expert] = count;
}

/* For each element of sent. */
TPV_FN void tpv_router_dispatch_at(const struct tpv_router *r, uint64_t element)
{
    const int slot = (int)element / r->features, d = (int)element % r->features;

    tpv_put(r->sent, tpv_router_place(r, slot) * r->features + d,
            tpv_get(r->x, slot / TPV_CHOICES * r->features + d));
}

/* For each element of y. */
TPV_FN void tpv_router_combine_at(const struct tpv_router *r, uint64_t element)
{
    const int token = (int)element / r->features, d = (int)element % r->features;
    float sum = 0;

    for (int slot = token * TPV_CHOICES; slot < (token + 1) * TPV_CHOICES; slot++)
        sum += tpv_get(r->scores, slot) *
               tpv_get(r->returned, tpv_router_place(r, slot) * r->features + d);
    tpv_put(r->y, (int)element, sum);
}

/* For each element of dreturned. */
TPV_FN void tpv_router_spread_at(const struct tpv_router *r, uint64_t element)
{
    const int width = r->passes * r->features;
    const int slot = (int)element / width, column = (int)element % width;

    tpv_put(r->dreturned, tpv_router_place(r, slot) * width + column,
            tpv_get(r->scores, slot) * tpv_get(r->dy, slot / TPV_CHOICES * width + column));
}

TPV_FN float tpv_router_dscore(const struct tpv_router *r, int slot, int line)
{
    const int place = tpv_router_place(r, slot);
    float sum = 0;

    for (int d = 0; d < r->features; d++)
        sum +=
            tpv_get(r->dy, line * r->features + d) * tpv_get(r->returned, place * r->features + d);
    return sum;
}

/* For each element of dlogits: the softmax of two, backward. */
TPV_FN void tpv_router_dlogits_at(const struct tpv_router *r, uint64_t element)
{
    const int line = (int)element / r->experts, expert = (int)element % r->experts;
    const int slot = line / r->passes * TPV_CHOICES;
    const int sign =
        (tpv_router_expert(r, slot) == expert) - (tpv_router_expert(r, slot + 1) == expert);
    float dlogit = 0;

    if (sign != 0)
        dlogit = (float)sign * tpv_get(r->scores, slot) * tpv_get(r->scores, slot + 1) *
                 (tpv_router_dscore(r, slot, line) - tpv_router_dscore(r, slot + 1, line));
    tpv_put(r->dlogits, (int)element, dlogit);
}

/* For each element of dx. */
TPV_FN void tpv_router_collect_at(const struct tpv_router *r, uint64_t element)
{
    const int width = r->passes * r->features;
    const int token = (int)element / width, column = (int)element % width;
    float sum = tpv_get(r->dx_gate, (int)element);

    for (int slot = token * TPV_CHOICES; slot < (token + 1) * TPV_CHOICES; slot++)
        sum += tpv_get(r->dsent, tpv_router_place(r, slot) * width + column);
    tpv_put(r->dx, (int)element, sum);
}

#endif
