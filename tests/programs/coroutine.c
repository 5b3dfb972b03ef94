// Works on a small stack of makecontext's.
#include <ucontext.h>

#include "common.h"

__attribute__((noinline)) void in_coroutine(void) {
    crunch(200000);
}

int main(void) {
    static char stack[64 << 10];
    ucontext_t outside, inside;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inside.uc_link = &outside;
    makecontext(&inside, in_coroutine, 0);
    return swapcontext(&outside, &inside);
}
