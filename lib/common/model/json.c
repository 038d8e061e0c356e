/* What all of the model's readers and writers share. */
#include "common/model/json.h"

#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool tpv_json_refuse(struct tpv_reader *reader, const char *format, ...)
{
    va_list args;

    if (reader->failed)
        return false;
    va_start(args, format);
    vsnprintf(reader->why, sizeof reader->why, format, args);
    va_end(args);
    reader->failed = true;
    return false;
}

bool tpv_json_read(struct tpv_reader *reader, json_t *json, const char *format, ...)
{
    json_error_t error;
    va_list args;

    if (reader->failed)
        return false;
    va_start(args, format);
    const int rc = json_vunpack_ex(json, &error, reader->closed ? JSON_STRICT : 0, format, args);
    va_end(args);
    return rc == 0 || tpv_json_refuse(reader, "%s", error.text);
}

void tpv_json_keep(struct tpv_reader *reader, const char **texts[])
{
    for (; *texts; texts++)
        **texts = tpv_pool_text(reader->pool, **texts);
}

int tpv_json_word(struct tpv_reader *reader, const char *(*words)(size_t), const char *word)
{
    for (size_t i = 0; word && words(i); i++)
        if (strcmp(words(i), word) == 0)
            return (int)i;
    tpv_json_refuse(reader, "\"%.40s\" is not a value that it can have", word ? word : "");
    return 0;
}

json_t *tpv_json_list(struct tpv_reader *reader, json_t *json)
{
    if (json && !json_is_array(json))
        tpv_json_refuse(reader, "a list is not an array");
    return reader->failed ? NULL : json;
}

void tpv_json_append(json_t **array, json_t *consumed)
{
    if (json_array_append_new(*array, consumed) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

json_t *tpv_json_text(const char *text)
{
    char *copy = strdup(text ? text : "");

    if (!copy)
        return NULL;
    tpv_text_clean(copy);
    json_t *value = json_string(copy);
    free(copy);
    return value;
}

json_t *tpv_json_number(double value)
{
    if (!isfinite(value))
        return json_null();
    if (fabs(value) < 0x1p53 && value == floor(value))
        return json_integer((json_int_t)value);
    return json_real(value);
}

double tpv_number_from_json(struct tpv_reader *reader, json_t *json)
{
    double value = NAN;

    if (!json_is_null(json))
        tpv_json_read(reader, json, "F", &value);
    return value;
}

json_t *tpv_rate_to_json(double value)
{
    return value > 0 ? tpv_json_number(value) : json_null();
}

double tpv_rate_from_json(struct tpv_reader *reader, json_t *json)
{
    return json ? fmax(tpv_number_from_json(reader, json), 0) : 0;
}

json_t *tpv_names_to_json(struct tpv_names names)
{
    json_t *list = json_array();

    TPV_FOR (name, names)
        tpv_json_append(&list, tpv_json_text(*name));
    return list;
}

struct tpv_names tpv_names_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_names names = { 0 };
    const char *name;
    json_t *item;
    size_t i;

    json_array_foreach (tpv_json_list(reader, json), i, item)
        if (tpv_json_read(reader, item, "s", &name))
            TPV_PUSH(reader->pool, names, tpv_pool_text(reader->pool, name));
    return names;
}

json_t *tpv_figures_to_json(const struct tpv_figure *figures, int most)
{
    json_t *object = json_object();

    for (int i = 0; i < most && figures[i].name; i++)
        json_object_set_new(object, figures[i].name, tpv_json_number(figures[i].value));
    return object;
}

struct tpv_rates tpv_figures_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_rates figures = { 0 };
    const char *name;
    json_t *value;

    if (json && !json_is_object(json))
        tpv_json_refuse(reader, "a set of figures is not an object");
    json_object_foreach (json, name, value)
        TPV_PUSH(reader->pool, figures,
                 { tpv_pool_text(reader->pool, name), tpv_number_from_json(reader, value) });
    return figures;
}
