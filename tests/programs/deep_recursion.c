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

#include "common.h"

__attribute__((noinline)) void recursion_leaf_crunch(int64_t cpu_us) {
    crunch(cpu_us);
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
