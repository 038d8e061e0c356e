/* The job's working and output folders. They are only asked how much room they have: that reaches a
 * file server, and leaves nothing behind. */
#ifndef TPV_RANK_HEALTH_FOLDERS_H
#define TPV_RANK_HEALTH_FOLDERS_H

#include "common/base/process.h"
#include "rank/health/judge.h"

#include <limits.h>

#define TPV_MAX_FOLDERS 4

struct tpv_folder {
    char path[PATH_MAX];
    bool output; /* and not the working folder */
    bool asked, answered;
    struct tpv_folder_answer {
        int problem; /* an error number, or 0 */
        bool read_only, image, out_of_files;
        struct tpv_reading free_bytes;
    } answer;
};

/* Starts zeroed. */
struct tpv_folders {
    int count;
    struct tpv_folder each[TPV_MAX_FOLDERS];
    struct tpv_process prober;
    int fd; /* from it, while it has a pid */
    double began, waited;
};

/* Finds the folders and starts to ask them, without waiting. */
void tpv_folders_ask(struct tpv_folders *folders, const char *node, bool in_container);

/* Takes the answers that come within that time of the question, and by the deadline. */
void tpv_folders_await(struct tpv_folders *folders, double seconds, double deadline);

void tpv_folders_close(struct tpv_folders *folders);

void tpv_judge_folders(struct tpv_judge *judge, const struct tpv_folders *folders);

#endif
