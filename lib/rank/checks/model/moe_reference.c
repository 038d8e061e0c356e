/* Follows each token through its experts by itself, with no buffers and no exchange, and keeps
 * what concerns one rank. */
#include "rank/checks/model/moe_model.h"

/* One of a token's experts: the input of each layer, and last the output. */
struct visit {
    int expert;
    double score;
    double values[TPV_MOE_DEPTH + 1][TPV_MOE_HIDDEN];
};

struct token {
    const struct tpv_moe_group *group;
    int index; /* in the group */
    int rank;  /* that routes it */
    const double *x;
    double logits[TPV_MOE_EXPERTS];
    struct visit visits[TPV_CHOICES];
};

struct reference {
    const struct tpv_moe_model *model;
    const struct tpv_moe_shape *shape;
    int rank, depth;
    struct tpv_moe_expected *out;
    struct token tokens[TPV_TILE_MOST * TPV_MOE_TOKENS]; /* by rank */
    int count;
};

static bool in_my_group(const struct reference *ref, const struct token *token)
{
    return token->rank / ref->shape->mp == ref->rank / ref->shape->mp;
}

/* An expert's place among the choices is the number of those that beat it. */
static void choose(struct token *token, int experts)
{
    const double *logits = token->logits;
    double total = 0;

    for (int g = 0; g < experts; g++) {
        int better = 0;

        for (int other = 0; other < experts && better < TPV_CHOICES; other++)
            better += logits[other] > logits[g] || (logits[other] == logits[g] && other < g);
        if (better < TPV_CHOICES) {
            token->visits[better].expert = g;
            total += exp(logits[g]);
        }
    }
    for (int j = 0; j < TPV_CHOICES; j++)
        token->visits[j].score = exp(logits[token->visits[j].expert]) / total;
}

static void forward(const struct reference *ref, struct token *token)
{
    const int features = ref->shape->features;

    tpv_dense_forward(&token->group->gate, token->x, token->logits);
    choose(token, token->group->gate.outputs);
    for (struct visit *visit = token->visits; visit < token->visits + TPV_CHOICES; visit++) {
        memcpy(visit->values[0], token->x, (size_t)features * sizeof *token->x);
        for (int l = 0; l < ref->depth; l++)
            tpv_dense_forward(&ref->model->experts[visit->expert][l], visit->values[l],
                              visit->values[l + 1]);
        for (int d = 0; in_my_group(ref, token) && d < features; d++)
            ref->out->y[token->index * features + d] += visit->score * visit->values[ref->depth][d];
    }
}

static void expert_backward(const struct reference *ref, const struct visit *visit,
                            const double *dy, double *dx, struct tpv_moe_gradients *out)
{
    const int local = visit->expert % ref->shape->experts;
    double slopes[TPV_MOE_DEPTH + 1][TPV_MOE_HIDDEN] = { 0 };

    for (int d = 0; d < ref->shape->features; d++)
        slopes[ref->depth][d] = visit->score * dy[d];
    for (int l = ref->depth - 1; l >= 0; l--) {
        const struct tpv_dense *layer = &ref->model->experts[visit->expert][l];

        if (visit->expert / ref->shape->experts == ref->rank)
            tpv_dense_accumulate(layer, visit->values[l], slopes[l + 1],
                                 out->dweights[l] + local * layer->outputs * layer->inputs,
                                 out->dbias[l] + local * layer->outputs);
        tpv_dense_backward(layer, visit->values[l], slopes[l + 1], slopes[l]);
    }
    for (int d = 0; d < ref->shape->features; d++)
        dx[d] += slopes[0][d];
}

static void gate_backward(const struct reference *ref, const struct token *token, const double *dy,
                          double *dx, struct tpv_moe_gradients *out)
{
    double dlogits[TPV_MOE_EXPERTS] = { 0 }, dscores[TPV_CHOICES] = { 0 }, mean = 0, scale = 0;

    for (int j = 0; j < TPV_CHOICES; j++) {
        const struct visit *visit = &token->visits[j];
        double magnitude = 0;

        for (int d = 0; d < ref->shape->features; d++) {
            dscores[j] += dy[d] * visit->values[ref->depth][d];
            magnitude += fabs(dy[d] * visit->values[ref->depth][d]);
        }
        mean += visit->score * dscores[j];
        scale = fmax(scale, visit->score * magnitude);
    }
    for (int j = 0; j < TPV_CHOICES; j++)
        dlogits[token->visits[j].expert] = token->visits[j].score * (dscores[j] - mean);
    tpv_dense_backward(&token->group->gate, token->x, dlogits, dx);
    if (token->rank == ref->rank) {
        tpv_dense_accumulate(&token->group->gate, token->x, dlogits, out->dgate, out->dgate_bias);
        out->gate_scale = fmax(out->gate_scale, scale);
    }
}

static void backward(const struct reference *ref, const struct token *token, int pass)
{
    const int features = ref->shape->features;
    const double *dy = token->group->dy + (token->index * TPV_MOE_PASSES + pass) * features;
    struct tpv_moe_gradients *out = &ref->out->passes[pass];
    double dx[TPV_MOE_FEATURES];

    gate_backward(ref, token, dy, dx, out);
    for (int j = 0; j < TPV_CHOICES; j++)
        expert_backward(ref, &token->visits[j], dy, dx, out);
    if (in_my_group(ref, token))
        memcpy(out->dx + token->index * features, dx, (size_t)features * sizeof *dx);
}

static void list_tokens(struct reference *ref)
{
    for (int rank = 0; rank < ref->shape->ranks; rank++) {
        const struct tpv_moe_group *group = &ref->model->groups[rank / ref->shape->mp];
        const struct tpv_moe_slice slice = tpv_moe_slice(ref->shape, rank);

        for (int t = slice.first; t < slice.first + slice.tokens; t++)
            ref->tokens[ref->count++] =
                (struct token){ group, t, rank, group->x + t * ref->shape->features };
    }
}

static void note_sent(const struct reference *ref, const struct token *token)
{
    const int t = token->index - tpv_moe_slice(ref->shape, ref->rank).first;
    const int experts = token->group->gate.outputs;

    memcpy(ref->out->logits + t * experts, token->logits, (size_t)experts * sizeof *token->logits);
    for (int j = 0; j < TPV_CHOICES; j++) {
        ref->out->chosen[t * TPV_CHOICES + j] = token->visits[j].expert;
        ref->out->scores[t * TPV_CHOICES + j] = token->visits[j].score;
        ref->out->send_counts[token->visits[j].expert]++;
    }
}

static void note_received(const struct reference *ref, int local)
{
    const int experts = ref->shape->experts, features = ref->shape->features;

    for (int slot = 0; slot < ref->count * TPV_CHOICES; slot++) {
        const struct token *token = &ref->tokens[slot / TPV_CHOICES];

        if (token->visits[slot % TPV_CHOICES].expert != ref->rank * experts + local)
            continue;
        ref->out->receive_counts[token->rank * experts + local]++;
        memcpy(ref->out->received + ref->out->rows++ * features, token->x,
               (size_t)features * sizeof *token->x);
    }
}

void tpv_moe_reference(const struct tpv_moe_model *model, int rank, struct tpv_moe_expected *out)
{
    struct reference ref = { model, &model->shape, rank, tpv_moe_depth(&model->shape), out };

    memset(out, 0, sizeof *out);
    list_tokens(&ref);
    for (struct token *token = ref.tokens; token < ref.tokens + ref.count; token++) {
        forward(&ref, token);
        for (int pass = 0; pass < TPV_MOE_PASSES; pass++)
            backward(&ref, token, pass);
        if (token->rank == rank)
            note_sent(&ref, token);
    }
    for (int local = 0; local < model->shape.experts; local++)
        note_received(&ref, local);
}
