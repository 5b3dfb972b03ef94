// Leaves a grandchild without a parent, and fails unless someone reaps it when it ends.
#include <signal.h>
#include <sys/wait.h>

#include "common.h"

int main(void) {
    int channel[2];
    pid_t orphan;
    CHECK(pipe(channel) == 0);
    if (fork() == 0) {
        orphan = fork();
        if (orphan == 0)
            usleep(20000);
        else
            CHECK(write(channel[1], &orphan, sizeof orphan) == sizeof orphan);
        _exit(0);
    }
    CHECK(read(channel[0], &orphan, sizeof orphan) == sizeof orphan && orphan > 0);
    CHECK(wait(NULL) > 0);
    for (int waited_ms = 0; kill(orphan, 0) == 0; waited_ms++) {
        CHECK(waited_ms < 20000);
        usleep(1000);
    }
    return 0;
}
