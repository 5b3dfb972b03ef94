// Measures what a profiler takes from a running thread (x86-64). Spins on the time-stamp counter
// 30 frames deep for one second and adds up gaps of 1 to 250 us; longer ones count as preemption.
// Prints the stolen share in percent. Compare interleaved runs with and without a profiler.
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <x86intrin.h>

static uint64_t ticks_per_us, ran, stolen;

static void calibrate(void) {
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    uint64_t start = __rdtsc();
    nanosleep(&(struct timespec){0, 20000000}, NULL);
    clock_gettime(CLOCK_MONOTONIC, &b);
    ticks_per_us = (__rdtsc() - start) /
                   (uint64_t)((b.tv_sec - a.tv_sec) * 1000000 + (b.tv_nsec - a.tv_nsec) / 1000);
}

__attribute__((noinline)) static void spin(void) {
    for (uint64_t last = __rdtsc(); ran + stolen < ticks_per_us * 1000000;) {
        uint64_t now = __rdtsc(), gap = now - last;
        last = now;
        if (gap < ticks_per_us)
            ran += gap;
        else if (gap < 250 * ticks_per_us)
            stolen += gap;
    }
}

__attribute__((noinline)) int descend(int depth) {
    volatile char frame[200];
    frame[0] = (char)depth;
    if (depth)
        descend(depth - 1);
    else
        spin();
    return frame[0];
}

int main(void) {
    calibrate();
    descend(30);
    printf("%.3f\n", 100.0 * (double)stolen / (double)(ran + stolen));
    return 0;
}
