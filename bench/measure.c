/* measure FILE COMMAND...: adds a line to the file with the command's seconds, and the peak
 * resident memory in MiB of its largest process. The exit status is the command's. */
#include "common/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    FILE *file = argc > 2 ? fopen(argv[1], "ae") : NULL;
    const double began = tpv_now();
    const pid_t child = file ? fork() : -1;
    struct rusage usage;
    int status;

    if (child == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(EXIT_FAILURE);
    }
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
        fputs("usage: bench/measure FILE COMMAND...\n", stderr);
        exit(EXIT_FAILURE);
    }
    fprintf(file, "%.3f %ld\n", tpv_now() - began, usage.ru_maxrss / 1024);
    return fclose(file) == 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
