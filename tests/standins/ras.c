/* Plays a job's process with NCCL's RAS, on loopback at the port of NCCL_RAS_ADDR.
 *
 *   ras FILE...    answers each call with the next file, and then always with the last
 *
 * "@PID@" in a file stands for this process. A pipe or a device is copied for as long as it lasts.
 */
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void copy(const char *path, int connection)
{
    FILE *file = fopen(path, "re");
    char line[4096];
    int written = 0;

    while (file && written >= 0 && fgets(line, sizeof line, file)) {
        const char *mark = strstr(line, "@PID@");

        written = mark ? dprintf(connection, "%.*s%d%s", (int)(mark - line), line, (int)getpid(),
                                 mark + strlen("@PID@"))
                       : dprintf(connection, "%s", line);
    }
    if (file)
        fclose(file);
}

int main(int argc, char **argv)
{
    const char *setting = getenv("NCCL_RAS_ADDR"), *port = setting ? strrchr(setting, ':') : NULL;
    const int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    char question[256];

    if (argc < 2 || !port)
        return 2;
    address.sin_port = htons((uint16_t)strtoul(port + 1, NULL, 10));
    signal(SIGPIPE, SIG_IGN);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 8) < 0)
        return 1;
    dprintf(STDOUT_FILENO, "listening %d\n", (int)getpid());
    for (int next = 1, connection; (connection = accept(listener, NULL, NULL)) >= 0;
         next += next + 1 < argc) {
        dprintf(STDOUT_FILENO, "called\n");
        if (read(connection, question, sizeof question) > 0 && dprintf(connection, "OK\n") > 0 &&
            read(connection, question, sizeof question) > 0)
            copy(argv[next], connection);
        close(connection);
    }
    return 1;
}
