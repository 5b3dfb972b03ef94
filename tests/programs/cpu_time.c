// cpu_time FILE CMD...: runs CMD, then writes to FILE, as JSON, the kernel's figures for this
// process and all below it, and the monotonic time at which CMD ended. Exits as CMD did.
#include <sys/resource.h>
#include <sys/wait.h>

#include "common.h"

static long microseconds(struct timeval time) {
    return time.tv_sec * 1000000 + time.tv_usec;
}

int main(int argc, char **argv) {
    CHECK(argc > 2);
    pid_t pid = fork();
    if (pid == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(127);
    }
    int status;
    struct rusage own, below;
    CHECK(pid > 0 && wait4(pid, &status, 0, &below) == pid);
    long ended = clock_us(CLOCK_MONOTONIC);
    CHECK(getrusage(RUSAGE_SELF, &own) == 0);

    FILE *file = fopen(argv[1], "w");
    CHECK(file);
    fprintf(file, "{\"userUs\": %ld, \"systemUs\": %ld, \"endedUs\": %ld}\n",
            microseconds(own.ru_utime) + microseconds(below.ru_utime),
            microseconds(own.ru_stime) + microseconds(below.ru_stime), ended);
    CHECK(fclose(file) == 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
