#include "tests/support/expect.h"

#include "common/base/text.h"
#include "common/config/options.h"

#include <check.h>
#include <stdio.h>
#include <stdlib.h>

static const char *path;

/* Before any test clears its environment. */
__attribute__((constructor)) static void find_list(void)
{
    path = getenv("TPV_PROVOKED");
}

void note_provoked(enum tpv_id id, enum tpv_verdict verdict)
{
    FILE *file = path ? fopen(path, "ae") : NULL;

    if (!file)
        return;
    fprintf(file, "%s %s\n", tpv_ids[id].name, tpv_verdict_name(verdict));
    fclose(file);
}

void expect_error(const struct tpv_error *err, enum tpv_id id)
{
    ck_assert_msg(err->id == id, "%s, not %s: %s", tpv_ids[err->id].name, tpv_ids[id].name,
                  err->message);
    note_provoked(err->id, err->verdict);
}

void set_option(struct tpv_settings *settings, const char *name, const char *value)
{
    const struct tpv_option *option = tpv_option((size_t)tpv_word_find(tpv_option_name, name));
    void *field = (char *)settings + option->offset - offsetof(struct tpv_values, settings);
    struct tpv_refusal why = { "" };
    char text[TPV_MAX_VALUE + 1];

    tpv_text_copy(text, sizeof text, value);
    if (option->type->clear)
        option->type->clear(field);
    ck_assert_msg(option->type->parse(option, text, field, &why) == 0, "%s", why.text);
}
