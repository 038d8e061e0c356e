/* Compares in the order of the work, so that the first complaint is the nearest to its cause. */
#include "common/base/text.h"
#include "rank/checks/model/moe_case.h"

#include <stdio.h>

/* As a share of the reference's largest magnitude. */
static const double tolerances[] = { [TPV_F32] = 0x1p-18, [TPV_F16] = 0x1p-8, [TPV_BF16] = 0x1p-5 };

static void compare_near(struct tpv_comparison *comparison, const char *name,
                         struct tpv_tensor tensor, const double *expected)
{
    tpv_compare_within(comparison, name, tensor, expected,
                       tolerances[tensor.type] * tpv_largest(expected, tensor.count));
}

/* One of several equal parts. */
static struct tpv_tensor share_of(struct tpv_tensor tensor, int index, int shares)
{
    const int count = (int)tensor.count / shares;

    return tpv_tensor_part(tensor, index * count, count);
}

static void compare_forward(struct tpv_comparison *comparison, const struct tpv_moe_case *c)
{
    const struct tpv_moe_expected *expected = &c->expected;

    tpv_compare_exact(comparison, "the group's input and gate", c->common, c->expected_common);
    tpv_compare_exact(comparison, "the logits", c->router.logits, expected->logits);
    tpv_compare_exact(comparison, "the chosen experts", c->router.chosen, expected->chosen);
    compare_near(comparison, "the scores", c->router.scores, expected->scores);
    tpv_compare_exact(comparison, "the counts sent", c->router.counts, expected->send_counts);
    tpv_compare_exact(comparison, "the counts received", c->receive_counts,
                      expected->receive_counts);
    tpv_compare_exact(comparison, "the tokens received", c->layers[0].in, expected->received);
    compare_near(comparison, "y", c->y, expected->y);
}

static void compare_experts(struct tpv_comparison *comparison, const struct tpv_moe_case *c, int l,
                            int pass)
{
    const struct tpv_layer *layer = &c->layers[l];
    const struct tpv_tensor dweights = share_of(layer->dweights, pass, TPV_MOE_PASSES);
    const struct tpv_tensor dbias = share_of(layer->dbias, pass, TPV_MOE_PASSES);

    compare_near(comparison, l == 0 ? "dW1" : "dW2", dweights,
                 c->expected.passes[pass].dweights[l]);
    compare_near(comparison, l == 0 ? "db1" : "db2", dbias, c->expected.passes[pass].dbias[l]);
    for (int e = 0; e < layer->experts; e++) {
        if (layer->first_row[e] < layer->first_row[e + 1])
            continue;
        tpv_compare_exact(comparison, "an idle expert's dW", share_of(dweights, e, layer->experts),
                          NULL);
        tpv_compare_exact(comparison, "an idle expert's db", share_of(dbias, e, layer->experts),
                          NULL);
    }
}

static void compare_backward(struct tpv_comparison *comparison, const struct tpv_moe_case *c,
                             int pass)
{
    const struct tpv_moe_gradients *expected = &c->expected.passes[pass];
    const int tokens = c->shape.tokens, features = c->shape.features;
    const double tolerance = tolerances[c->shape.type];
    const double dx_limit = tolerance * tpv_largest(expected->dx, (size_t)tokens * features);

    for (int l = tpv_moe_depth(&c->shape) - 1; l >= 0; l--)
        compare_experts(comparison, c, l, pass);
    tpv_compare_within(comparison, "the gate's dW",
                       share_of(c->gate.dweights, pass, TPV_MOE_PASSES), expected->dgate,
                       tolerance * expected->gate_scale);
    tpv_compare_within(comparison, "the gate's db", share_of(c->gate.dbias, pass, TPV_MOE_PASSES),
                       expected->dgate_bias, tolerance * expected->gate_scale);
    for (int t = 0; t < tokens; t++)
        tpv_compare_within(comparison, "a row of dx",
                           share_of(c->dx, t * TPV_MOE_PASSES + pass, tokens * TPV_MOE_PASSES),
                           expected->dx + t * features, dx_limit);
}

double tpv_moe_compare(const struct tpv_moe_case *c, const struct tpv_mirror *mirror,
                       struct tpv_result *res)
{
    static const char *const kinds[] = { "affine", "relu", "gelu" };
    static const char *const routings[] = { "", ", all tokens to one rank", ", tied logits" };
    const struct tpv_moe_shape *shape = &c->shape;
    struct tpv_comparison comparison = { mirror, res };

    snprintf(comparison.label, sizeof comparison.label, "%d %s experts a rank in %s, mp %d%s",
             shape->experts, kinds[shape->kind], tpv_dtype_name(shape->type), shape->mp,
             routings[shape->routing]);
    compare_forward(&comparison, c);
    compare_backward(&comparison, c, 0);
    tpv_text_append(comparison.label, sizeof comparison.label, ", random dy");
    compare_backward(&comparison, c, 1);
    return comparison.worst;
}
