#include "cli/fields.h"

#include "core/util.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NUMBER 100000000

struct tpv_field tpv_field(const char *record, const char *key)
{
    const size_t length = strlen(key);

    for (const char *at = record; (at = strstr(at, key)); at++) {
        if (at[length] != '=' || (at > record && !isspace((unsigned char)at[-1])))
            continue;
        const char *value = at + length + 1;
        const struct tpv_field found = { value, (int)strcspn(value, " \n") };
        if (!tpv_field_is(found, "(null)"))
            return found;
        break;
    }
    return (struct tpv_field){ "", 0 };
}

bool tpv_field_is(struct tpv_field field, const char *text)
{
    return strlen(text) == (size_t)field.length && strncmp(field.text, text, strlen(text)) == 0;
}

int tpv_field_number(struct tpv_field field)
{
    int number = 0;

    for (int i = 0; i < field.length && isdigit((unsigned char)field.text[i]); i++)
        number = TPV_MIN(number * 10 + (field.text[i] - '0'), MAX_NUMBER);
    return number;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return *line ? line + 1 : line;
}

static const char *next_record(const char *line, const char *key)
{
    while (*line && (strncmp(line, key, strlen(key)) != 0 || line[strlen(key)] != '='))
        line = next_line(line);
    return line;
}

char *tpv_record_find(const char *records, const char *key, const char *value)
{
    for (const char *at = next_record(records, key), *end; *at; at = end) {
        end = next_record(next_line(at), key);
        if (tpv_field_is(tpv_field(at, key), value))
            return strndup(at, (size_t)(end - at));
    }
    return NULL;
}

static bool skip(struct tpv_field *field, const char *start)
{
    const int length = (int)strlen(start);

    if (field->length < length || strncmp(field->text, start, (size_t)length) != 0)
        return false;
    field->text += length;
    field->length -= length;
    return true;
}

/* The count stands last, before any brackets; without device files it is "(CNT:2)". */
static int item_gpus(struct tpv_field item)
{
    int count = 1;

    if (!skip(&item, "gres:"))
        skip(&item, "gres/");
    if (!skip(&item, "gpu") || (item.length && !strchr(":=(", item.text[0])))
        return 0;
    while (item.length && item.text[0] != '(') {
        const int length = (int)strcspn(item.text + 1, ":=(, \n");
        const struct tpv_field part = { item.text + 1, TPV_MIN(length, item.length - 1) };

        count = (int)strspn(part.text, "0123456789") >= part.length ? tpv_field_number(part) : 1;
        item = (struct tpv_field){ part.text + part.length, item.length - part.length - 1 };
    }
    return skip(&item, "(CNT:") ? tpv_field_number(item) : count;
}

int tpv_field_gpus(struct tpv_field resources)
{
    int gpus = 0, depth = 0;

    for (int i = 0, start = 0; i <= resources.length; i++) {
        if (i < resources.length)
            depth += (resources.text[i] == '(') - (resources.text[i] == ')');
        if (i < resources.length && (resources.text[i] != ',' || depth > 0))
            continue;
        gpus += item_gpus((struct tpv_field){ resources.text + start, i - start });
        gpus = TPV_MIN(gpus, MAX_NUMBER);
        start = i + 1;
    }
    return gpus;
}

bool tpv_list_has(const char *list, const char *item)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (tpv_field_is((struct tpv_field){ list, (int)length }, item))
            return true;
    }
    return false;
}
