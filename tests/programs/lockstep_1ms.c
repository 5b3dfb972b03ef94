// hot: frame_major_crunch
// A control loop locked to the monotonic clock. In every millisecond the first
// 750 us go to frame_major_crunch and the last 250 us to frame_minor_crunch.
// A fair profile shows 75:25 (callees included); a sampler locked to the same
// beat shows nearly all of one. Disturbed: the program's own split is far off.
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

enum { PERIOD_US = 1000, MAJOR_US = 750 };

static inline __attribute__((always_inline)) void one_unit(void) {
    uint64_t sum = 0;
    for (uint64_t i = 0; i < 4000; i++) {
        sum += i;
        __asm__ volatile("" : "+r"(sum));
    }
    CHECK(sum == 4000 * 3999 / 2);
}

__attribute__((noinline)) long frame_major_crunch(void) {
    long units = 0;
    for (; clock_us(CLOCK_MONOTONIC) % PERIOD_US < MAJOR_US; units++)
        one_unit();
    return units;
}

__attribute__((noinline)) long frame_minor_crunch(void) {
    long units = 0;
    for (; clock_us(CLOCK_MONOTONIC) % PERIOD_US >= MAJOR_US; units++)
        one_unit();
    return units;
}

int main(void) {
    long major = 0, minor = 0;
    while (clock_us(CLOCK_THREAD_CPUTIME_ID) < 1200000) {
        for (int i = 0; i < 20; i++) {
            major += frame_major_crunch();
            minor += frame_minor_crunch();
        }
    }
    // Wide bounds: the two loops can run at different speeds on the same CPU.
    double share = (double)major / (double)(major + minor);
    CHECK(share > 0.5 && share < 0.9);
    puts("ok");
    return 0;
}
