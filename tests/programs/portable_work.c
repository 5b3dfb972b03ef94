// build: -pthread
// hot: hot_work
// Threads and a child, for building statically, for musl and with sanitizers.
#define _GNU_SOURCE
#include "modes.h"

const char *__asan_default_options(void) {
    return "detect_leaks=0";
}

static void ignore(int number) {
    (void)number;
}

STEP(threads_and_child) {
    handle(SIGUSR1, ignore, 0);
    hot_work(HOT_US / 4);
    join(start_thread(hot_thread, HOT_US / 2));
    pid_t child = fork();
    if (child == 0) {
        hot_work(HOT_US / 4);
        _exit(raise(SIGUSR1));
    }
    reap(child);
}
