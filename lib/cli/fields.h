/* The KEY=VALUE text that scontrol prints, and comma-separated lists. */
#ifndef TPV_CLI_FIELDS_H
#define TPV_CLI_FIELDS_H

#include <stdbool.h>

/* A piece of a longer text. */
struct tpv_field {
    const char *text;
    int length;
};

/* The first value of that key, up to white space. Empty where it is missing or "(null)". */
struct tpv_field tpv_field(const char *record, const char *key);

bool tpv_field_is(struct tpv_field field, const char *text);

/* 0 where it does not start with a digit. */
int tpv_field_number(struct tpv_field field);

/* A copy of the record that starts a line with KEY=VALUE, or NULL. It ends where the next line
 * starts with that key. */
char *tpv_record_find(const char *records, const char *key, const char *value);

/* The GPUs in "gpu:a100:2(IDX:0,3),shard:4", "cpu=2,gres/gpu=1" and the like. */
int tpv_field_gpus(struct tpv_field resources);

bool tpv_list_has(const char *list, const char *item);

#endif
