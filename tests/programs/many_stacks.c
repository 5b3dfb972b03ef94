// build: -fno-builtin -fno-optimize-sibling-calls
// many_stacks DEPTH: keeps one block of 1,000 bytes, then allocates and frees 10 bytes under each
// of 2 to the power of DEPTH different stacks.
#include <stdlib.h>

#include "common.h"

static volatile int lefts, rights;
static void *volatile kept;

__attribute__((noinline)) void keep_one(void) {
    kept = malloc(1000);
}

__attribute__((noinline)) void branch(int depth) { // NOLINT(misc-no-recursion)
    if (!depth) {
        free(malloc(10));
        return;
    }
    branch(depth - 1);
    lefts++;
    branch(depth - 1);
    rights++;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    keep_one();
    branch(atoi(argv[1]));
}
