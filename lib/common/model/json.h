/* Jansson, for text and numbers that come from outside. */
#ifndef TPV_MODEL_JSON_H
#define TPV_MODEL_JSON_H

#include <jansson.h>

/* A string of any bytes, cleaned by tpv_text_clean: Jansson itself refuses invalid UTF-8. */
json_t *tpv_json_text(const char *text);

/* A number rounded to six significant digits; null where it is not finite. */
json_t *tpv_json_number(double value);

/* A member's value, or "" or 0 where object or member is missing or of another type. */
const char *tpv_json_get_text(const json_t *object, const char *key);
json_int_t tpv_json_get_int(const json_t *object, const char *key);
double tpv_json_get_number(const json_t *object, const char *key);

#endif
