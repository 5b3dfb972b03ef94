// build: -pthread
// family CMD...: works for 200 ms in each of a main thread, two named threads, a forked child and
// a thread of that child. The child then becomes CMD.
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/wait.h>

#include "common.h"

// The sizes differ so that the compiler cannot merge the functions.
#define WORK(name, cpu_us) \
    __attribute__((noinline)) void *name(void *thread_name) { \
        CHECK(!thread_name || pthread_setname_np(pthread_self(), thread_name) == 0); \
        crunch(cpu_us); \
        return NULL; \
    }

WORK(main_work, 200000)
WORK(first_work, 200001)
WORK(second_work, 200002)
WORK(child_work, 200003)
WORK(child_thread_work, 200004)

static pthread_t start(void *(*work)(void *), char *name) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, name) == 0);
    return thread;
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    pthread_t first = start(first_work, "first worker");
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread = start(child_thread_work, "child worker");
        child_work(NULL);
        CHECK(pthread_join(thread, NULL) == 0);
        execv(argv[1], argv + 1);
        _exit(127);
    }
    pthread_t second = start(second_work, "second worker");
    main_work(NULL);
    int status;
    CHECK(pthread_join(first, NULL) == 0 && pthread_join(second, NULL) == 0);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    printf("{\"parent\": %d, \"child\": %d}\n", getpid(), child);
    return 0;
}
