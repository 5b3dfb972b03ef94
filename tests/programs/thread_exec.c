// build: -pthread
// thread_exec COMMAND...: the main thread ends at once. A second one prints "ready", waits for
// input or its end, uses 300 ms in heir_crunch, and runs the command in place of the process.
#include <fcntl.h>
#include <pthread.h>

#include "common.h"

static pthread_t main_thread;

__attribute__((noinline)) void heir_crunch(void) {
    crunch(300000);
}

static void *work_and_exec(void *arguments) {
    char byte;
    CHECK(pthread_join(main_thread, NULL) == 0 && write(1, "ready\n", 6) == 6);
    CHECK(read(0, &byte, 1) >= 0);
    heir_crunch();
    // Closing these keeps the thread in the exec for a while after it has changed its tid.
    for (int i = 0; i < 20000 && fcntl(0, F_DUPFD_CLOEXEC, 0) >= 0; i++) {
    }
    execv(*(char **)arguments, arguments);
    _exit(127);
}

int main(int argc, char **argv) {
    pthread_t thread;
    main_thread = pthread_self();
    CHECK(argc > 1 && pthread_create(&thread, NULL, work_and_exec, argv + 1) == 0);
    pthread_exit(NULL);
}
