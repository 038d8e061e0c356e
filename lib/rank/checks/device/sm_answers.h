/* The operands of the SMs' test, and the answers that the host can give. */
#ifndef TPV_RANK_CHECKS_DEVICE_SM_ANSWERS_H
#define TPV_RANK_CHECKS_DEVICE_SM_ANSWERS_H

#include "kernels/sm_test.h"

void tpv_sm_draw_problem(struct tpv_sm_problem *problem, int unit, uint64_t seed);

/* The digest of a block on that SM. The problems of args are on the host. */
uint64_t tpv_sm_answer(const struct tpv_sm_args *args, int unit, unsigned sm);

/* The host back end's kernel. */
void tpv_sm_test_on_host(const void *untyped);

#endif
