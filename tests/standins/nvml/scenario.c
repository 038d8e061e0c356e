#include "tests/standins/nvml/scenario.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINES 1024
#define ANY (-1)

static const char *const defaults[] = {
    "* init 0",
    "* count 1",
    "* handle 0",
    "* name NVIDIA_H100",
    "* vbios 96.00.74.00.01",
    "* mig 0",
    "* ecc 0",
    "* sram 0",
    "* rows 0",
    "* remap-pending 0",
    "* remap-failure 0",
    "* channel-repair 0",
    "* tpc-repair 0",
    "* unrepairable 0",
    "* reasons 0x1",
    "* generation 5",
    "* max-generation 5",
    "* width 16",
    "* max-width 16",
    "* replays 9",
    "* field.230 0",
    "* field.270 0",
    "* field.271 0",
    "* field.91 18",
    "* field.165 1",
    "* field.164 26562",
    "* field.161 0",
    "* field.162 0",
    "* field.163 0",
    "* remote-type 2",
    "* fabric 3",
    "* fabric-status 0",
    "* fabric-health 0",
    "* max-clock.2 2619",
    "* max-clock.1 1980",
    "* clock.1 345",
    "* bus-width 5120",
    "* power-limit 700000",
    "* default-power-limit 700000",
    "* power 69850",
    "* temperature 41",
    "* events 0",
    "* xid !10",
    "* processes -",
};

static struct line {
    int card;
    char key[48];
    char values[256];
    const char *next;
} lines[MAX_LINES];
static int nlines;

static void add_line(const char *text)
{
    struct line *line = &lines[nlines];
    char card[16];

    if (nlines == MAX_LINES ||
        sscanf(text, "%15s %47s %255[^\n]", card, line->key, line->values) != 3)
        return;
    line->card = *card == '*' ? ANY : (int)strtol(card, NULL, 10);
    line->next = line->values;
    nlines++;
}

void scenario_load(void)
{
    const char *path = getenv("TPV_NVML_SCENARIO");
    FILE *file = path ? fopen(path, "re") : NULL;
    char text[512];

    nlines = 0;
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++)
        add_line(defaults[i]);
    while (file && fgets(text, sizeof text, file))
        add_line(text);
    if (file)
        fclose(file);
}

static bool fits(const struct line *line, int card, const char *key)
{
    const size_t length = strlen(line->key);

    return (line->card == ANY || line->card == card) && strncmp(line->key, key, length) == 0 &&
           (key[length] == '\0' || key[length] == '.');
}

static void take_value(struct line *line, char *out, size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    const size_t length = strcspn(line->next, " ");
    const char *following = line->next + length + strspn(line->next + length, " ");

    snprintf(out, size, "%.*s", (int)length, line->next);
    if (*following)
        line->next = following;
    pthread_mutex_unlock(&lock);
}

int scenario_text(int card, const char *key, char *out, size_t size)
{
    int i = nlines - 1;

    while (i >= 0 && !fits(&lines[i], card, key))
        i--;
    if (i < 0)
        return SCENARIO_NOT_SUPPORTED;
    take_value(&lines[i], out, size);
    while (strcmp(out, "hang") == 0)
        pause();
    return *out == '!' ? (int)strtol(out + 1, NULL, 10) : 0;
}

int scenario_number(int card, const char *key, unsigned long long *out)
{
    char text[32];
    const int code = scenario_text(card, key, text, sizeof text);

    if (code == 0)
        *out = strtoull(text, NULL, 0);
    return code;
}
