// build: -pthread
// hot: last_words_crunch
// The program ends with _exit(0) while a worker is still busy, so no exit handler
// or destructor runs. With the argument abort, segv or kill it dies of that
// signal instead. In every mode the profile should hold about 0.8 s of work.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

__attribute__((noinline)) void last_words_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

static void *worker(void *arg) {
    for (;;)
        last_words_crunch(10000);
    return arg;
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "_exit";
    struct rlimit no_core = {0, 0};
    pthread_t t;
    CHECK(setrlimit(RLIMIT_CORE, &no_core) == 0);
    CHECK(pthread_create(&t, NULL, worker, NULL) == 0);
    last_words_crunch(400000);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "segv") == 0)
        raise(SIGSEGV);
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    _exit(0);
}
