// build: -pthread
// sleeper: one thread computes, one waits in poll, and one alternates a short and a long sleep.
// It prints "ready", and runs until standard input ends. Each input byte starts a short-lived
// thread. At the end it prints how long each kind of sleep took, and fails on any EINTR.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common.h"

static atomic_bool done;
static int wake[2];
static int64_t short_us, long_us;

__attribute__((noinline)) void *busy_crunch(void *unused) {
    pthread_setname_np(pthread_self(), "busy");
    while (!done)
        crunch(1000);
    return unused;
}

__attribute__((noinline)) void *late_crunch(void *unused) {
    pthread_setname_np(pthread_self(), "late");
    crunch(200000);
    puts("late thread done");
    fflush(stdout);
    return unused;
}

__attribute__((noinline)) void *wait_for_wake(void *unused) {
    pthread_setname_np(pthread_self(), "poller");
    CHECK(poll(&(struct pollfd){wake[0], POLLIN, 0}, 1, -1) == 1);
    return unused;
}

static inline __attribute__((always_inline)) int64_t nap(long us) {
    int64_t start = clock_us(CLOCK_MONOTONIC);
    CHECK(nanosleep(&(struct timespec){0, us * 1000}, NULL) == 0);
    return clock_us(CLOCK_MONOTONIC) - start;
}

__attribute__((noinline)) void short_nap(void) {
    short_us += nap(7000);
}

__attribute__((noinline)) void long_nap(void) {
    long_us += nap(27000);
}

static void *take_naps(void *unused) {
    pthread_setname_np(pthread_self(), "napper");
    while (!done) {
        short_nap();
        long_nap();
    }
    return unused;
}

int main(void) {
    void *(*const jobs[])(void *) = {busy_crunch, wait_for_wake, take_naps};
    pthread_t threads[3], late;
    CHECK(pipe(wake) == 0);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, jobs[i], NULL) == 0);
    puts("ready");
    fflush(stdout);
    char byte;
    ssize_t got;
    while ((got = read(STDIN_FILENO, &byte, 1)) == 1)
        CHECK(pthread_create(&late, NULL, late_crunch, NULL) == 0 && pthread_join(late, NULL) == 0);
    done = 1;
    CHECK(got == 0 && write(wake[1], "", 1) == 1);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    printf("{\"short_nap\": %ld, \"long_nap\": %ld}\n", (long)short_us, (long)long_us);
    return 0;
}
