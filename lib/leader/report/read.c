#include "leader/report/files.h"

#include "common/base/text.h"
#include "common/model/json.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_BYTES (256 * TPV_MIB)

static int parse_file(FILE *in, const char *path, struct tpv_report *out, struct tpv_error *err)
{
    struct tpv_reader reader = { &out->pool };
    struct stat info;
    json_error_t why;
    char mark[3];

    if (fstat(fileno(in), &info) < 0 || !S_ISREG(info.st_mode) || info.st_size > (off_t)MAX_BYTES)
        return tpv_fail(err, TPV_ID_BASELINE_UNUSABLE,
                        "the baseline %.400s is not a file of at most %s", path,
                        TPV_SIZE(MAX_BYTES));
    if (fread(mark, 1, sizeof mark, in) != sizeof mark || memcmp(mark, "\xef\xbb\xbf", 3) != 0)
        rewind(in);

    json_t *json = json_loadf(in, 0, &why);
    if (!json)
        return tpv_fail(err, TPV_ID_BASELINE_UNUSABLE, "the baseline %.400s:%d is not JSON: %s",
                        path, why.line, why.text);
    tpv_report_from_json(&reader, json, out);
    json_decref(json);
    if (reader.failed)
        return tpv_fail(err, TPV_ID_BASELINE_UNUSABLE, "the baseline %.400s is not a report: %s",
                        path, reader.why);
    return 0;
}

int tpv_report_load(const char *path, struct tpv_report *out, struct tpv_error *err)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    FILE *in = fd < 0 ? NULL : fdopen(fd, "r");

    if (!in) {
        tpv_error_set(err, TPV_ID_BASELINE_UNUSABLE, "cannot read the baseline %.400s: %s", path,
                      strerror(errno));
        if (fd >= 0)
            close(fd);
        return -1;
    }

    const int status = parse_file(in, path, out, err);
    fclose(in);
    return status;
}
