// gcc splits `guarded` at its early return and inlines the rest again. `fib` truly recurses.
#include <stdio.h>

volatile int flag, cell;

int guarded(int n) {
    if (__builtin_expect(!flag, 1))
        return 0;
    puts("one");
    puts("two");
    return n + cell;
}

// clang-format off
// NOLINTNEXTLINE(misc-no-recursion)
int fib(int n) { return n < 2 ? n + cell : fib(n - 1) + fib(n - 2); }
// clang-format on

int main(int argc, char **argv) {
    (void)argv;
    return guarded(argc) + fib(argc);
}
