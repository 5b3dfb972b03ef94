// build: -pthread -Wl,-z,now
// hot: tiny_stack_crunch
// Four threads get PTHREAD_STACK_MIN bytes of stack and keep an 8 KiB buffer on
// it. With a 16 KiB minimum that leaves about 4 KiB, which is ample for a program
// without signal handlers. Disturbed: a stack overflow, or pthread_create fails
// because added thread-local storage no longer fits.
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

__attribute__((noinline)) void tiny_stack_crunch(int64_t cpu_us) {
    crunch(cpu_us);
}

static void *worker(void *arg) {
    volatile unsigned char buffer[8192];
    unsigned seed = (unsigned)(uintptr_t)arg;
    for (unsigned i = 0; i < sizeof buffer; i++)
        buffer[i] = (unsigned char)(i + seed);
    tiny_stack_crunch(200000);
    for (unsigned i = 0; i < sizeof buffer; i++)
        if (buffer[i] != (unsigned char)(i + seed))
            return NULL;
    return arg;
}

int main(void) {
    pthread_attr_t attr;
    pthread_t t[4];
    CHECK(pthread_attr_init(&attr) == 0);
    CHECK(pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN) == 0);
    for (uintptr_t i = 0; i < 4; i++)
        CHECK(pthread_create(&t[i], &attr, worker, (void *)(i + 1)) == 0);
    for (uintptr_t i = 0; i < 4; i++) {
        void *result;
        CHECK(pthread_join(t[i], &result) == 0 && result == (void *)(i + 1));
    }
    puts("ok");
    return 0;
}
