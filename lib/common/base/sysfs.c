#include "common/base/sysfs.h"

#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long tpv_file_bytes(void *out, size_t size, const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char *bytes = out;
    size_t used = 0;
    ssize_t got = 0;

    *bytes = '\0';
    if (fd < 0)
        return -1;
    while (used + 1 < size && (got = read(fd, bytes + used, size - 1 - used)) > 0)
        used += (size_t)got;
    close(fd);
    bytes[used] = '\0';
    return got < 0 && used == 0 ? -1 : (long)used;
}

bool tpv_file_text(char *out, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;

    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);

    const long length = tpv_file_bytes(out, size, path);
    if (length > 0 && out[length - 1] == '\n')
        out[length - 1] = '\0';
    return length >= 0;
}

bool tpv_file_field(const char *text, const char *key, char *out, size_t size)
{
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        if (strncmp(line, key, strlen(key)) == 0) {
            line += strlen(key);
            line += strspn(line, " \t");
            snprintf(out, size, "%.*s", (int)strcspn(line, "\n"), line);
            return true;
        }
        line += strcspn(line, "\n");
    }
    return false;
}

void tpv_file_list(glob_t *out, const char *root, const char *pattern)
{
    char escaped[2 * PATH_MAX] = "";

    for (; *root; root++)
        tpv_text_append(escaped, sizeof escaped, "%s%c", strchr("*?[\\", *root) ? "\\" : "", *root);
    tpv_text_append(escaped, sizeof escaped, "%s", pattern);
    *out = (glob_t){ 0 };
    glob(escaped, 0, NULL, out);
}

bool tpv_number(const char *text, int base, uint64_t *out)
{
    char *end;

    if (!isxdigit((unsigned char)*text))
        return false;
    errno = 0;
    *out = strtoull(text, &end, base);
    return end != text && errno == 0;
}
