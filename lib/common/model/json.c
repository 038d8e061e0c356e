#include "common/model/json.h"

#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    char digits[32];

    if (!isfinite(value))
        return json_null();
    snprintf(digits, sizeof digits, "%.6g", value);
    return json_real(strtod(digits, NULL));
}

const char *tpv_json_get_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

json_int_t tpv_json_get_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double tpv_json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
