// What the test programs share.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CHECK(cond) \
    do { \
        if (!(cond)) { \
            fprintf(stderr, "FAIL line %d: %s\n", __LINE__, #cond); \
            _exit(1); \
        } \
    } while (0)

static inline int64_t clock_us(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return (int64_t)t.tv_sec * 1000000 + t.tv_nsec / 1000;
}

// Uses about cpu_us microseconds of this thread's CPU time and checks its own sums. It reads the
// CPU clock rarely: on a busy machine, each reading can get it preempted between two ticks.
static inline __attribute__((always_inline)) void crunch(int64_t cpu_us) {
    const uint64_t n = 100000;
    int64_t end = clock_us(CLOCK_THREAD_CPUTIME_ID) + cpu_us;
    int64_t left = cpu_us;
    do {
        int64_t earliest_end = clock_us(CLOCK_MONOTONIC) + left;
        do {
            uint64_t sum = 0;
            for (uint64_t i = 0; i < n; i++) {
                sum += i;
                __asm__ volatile("" : "+r"(sum));
            }
            CHECK(sum == n * (n - 1) / 2);
        } while (clock_us(CLOCK_MONOTONIC) < earliest_end);
        left = end - clock_us(CLOCK_THREAD_CPUTIME_ID);
    } while (left > 0);
}

// The same, but it seldom reads the CPU clock. On a busy machine each reading lets the scheduler
// end the thread's turn, which can keep it from ever meeting a kernel tick.
static inline __attribute__((always_inline)) void crunch_quietly(int64_t cpu_us) {
    int64_t end = clock_us(CLOCK_THREAD_CPUTIME_ID) + cpu_us;
    for (int64_t left = cpu_us; left > 0; left = end - clock_us(CLOCK_THREAD_CPUTIME_ID))
        for (int64_t until = clock_us(CLOCK_MONOTONIC) + left; clock_us(CLOCK_MONOTONIC) < until;)
            for (int i = 0; i < 50000; i++)
                __asm__ volatile("" : "+r"(i));
}
