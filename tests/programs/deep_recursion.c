// build:
// hot: recursion_leaf_crunch
// All the work happens under 5000 frames of two mutually recursive functions.
// A profile should keep main as the root, or mark the stack as cut.
// Disturbed: a crash, a wrong sum, or no progress because sampling is too slow.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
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

// Uses about cpu_us microseconds of this thread's CPU time and checks its own sums.
__attribute__((noinline)) void recursion_leaf_crunch(int64_t cpu_us) {
    const uint64_t n = 100000;
    int64_t end = clock_us(CLOCK_THREAD_CPUTIME_ID) + cpu_us;
    do {
        uint64_t sum = 0;
        for (uint64_t i = 0; i < n; i++) {
            sum += i;
            __asm__ volatile("" : "+r"(sum));
        }
        CHECK(sum == n * (n - 1) / 2);
    } while (clock_us(CLOCK_THREAD_CPUTIME_ID) < end);
}

enum { DEPTH = 5000 };
long descend_odd(int depth);

__attribute__((noinline)) long descend_even(int depth) {
    volatile long mine = depth; // read after the call, so the frame must stay
    if (depth == 0) {
        recursion_leaf_crunch(8000);
        return 0;
    }
    long below = descend_odd(depth - 1);
    return below + mine;
}

__attribute__((noinline)) long descend_odd(int depth) {
    volatile long mine = depth;
    long below = descend_even(depth - 1);
    return below + mine;
}

int main(void) {
    for (int i = 0; i < 100; i++)
        CHECK(descend_even(DEPTH) == (long)DEPTH * (DEPTH + 1) / 2);
    puts("ok");
    return 0;
}
