#include "rank/health/survey.h"

#include "common/base/text.h"
#include "rank/health/identity.h"

static const struct tpv_card *card_of(const struct tpv_settings *settings,
                                      const struct tpv_gpu *gpu)
{
    struct tpv_error ignored;
    const struct tpv_inventory *inventory =
        settings->backend == TPV_BACKEND_HOST ? NULL : tpv_inventory(settings, &ignored);

    return inventory ? tpv_inventory_card(inventory, gpu) : NULL;
}

void tpv_survey_prepare(const struct tpv_settings *settings)
{
    struct tpv_error ignored;

    tpv_inventory(settings, &ignored);
}

int tpv_survey_job_gpus(const struct tpv_settings *settings, struct tpv_gpu_list *list,
                        struct tpv_error *err)
{
    const struct tpv_inventory *inventory = tpv_inventory(settings, err);
    struct tpv_choices choices;

    *list = (struct tpv_gpu_list){ 0 };
    if (!inventory || tpv_identity_of_job(settings, inventory, &choices, err) < 0)
        return -1;
    for (; list->count < choices.count; list->count++) {
        const struct tpv_choice *choice = &choices.gpus[list->count];
        struct tpv_gpu *gpu = &list->gpus[list->count];

        if (choice->card)
            *gpu = choice->card->gpu;
        if (choice->instance)
            tpv_text_copy(gpu->uuid, sizeof gpu->uuid, choice->instance->uuid);
    }
    tpv_text_copy(list->doubt, sizeof list->doubt, choices.doubt);
    return 0;
}

void tpv_survey_details(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                        bool with_links, struct tpv_gpu_details *out)
{
    const struct tpv_card *card = card_of(settings, gpu);

    *out = (struct tpv_gpu_details){ 0 };
    if (card)
        tpv_collect_details(card, with_links, out);
}

void tpv_survey_ceilings(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                         struct tpv_ceilings *out)
{
    const struct tpv_card *card = card_of(settings, gpu);
    struct tpv_error ignored;

    *out = (struct tpv_ceilings){ 0 };
    if (card)
        tpv_collect_ceilings(settings, tpv_inventory(settings, &ignored), card, out);
}

bool tpv_survey_is_guest(const struct tpv_settings *settings, const struct tpv_gpu *gpu)
{
    const struct tpv_card *card = card_of(settings, gpu);

    return card && card->guest;
}

double tpv_survey_nvlink_gbps(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                              const struct tpv_gpu *peer)
{
    const struct tpv_card *near = card_of(settings, gpu), *far = card_of(settings, peer);

    return near && far ? tpv_collect_nvlink_gbps(near, far) : 0;
}

bool tpv_survey_sample(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                       struct tpv_load_sample *out)
{
    const struct tpv_card *card = card_of(settings, gpu);

    *out = (struct tpv_load_sample){ 0 };
    return card && tpv_collect_sample(card, out);
}
