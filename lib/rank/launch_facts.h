/* What a rank knows of how it was launched. It needs no context. */
#ifndef TPV_RANK_LAUNCH_FACTS_H
#define TPV_RANK_LAUNCH_FACTS_H

#include "common/base/pool.h"
#include "common/config/settings.h"
#include "common/model/facts.h"

void tpv_facts_collect(const struct tpv_settings *settings, struct tpv_pool *pool,
                       struct tpv_facts *facts);

/* Adds what TPV_CLOSER_LOOK asks of the facts' GPU. */
void tpv_facts_look_closer(const struct tpv_settings *settings, struct tpv_pool *pool,
                           struct tpv_facts *facts);

/* After tpv_facts_collect. */
void tpv_facts_add_ports(const struct tpv_settings *settings, struct tpv_pool *pool,
                         struct tpv_facts *facts);

bool tpv_facts_look_is_for_speed(void);

#endif
