#pragma once

#include <stdint.h>

#include "wire/registers.h"

// Stores where the calling function is, and the registers that calls preserve. Its frame must last
// until the stack has been copied.
static inline __attribute__((always_inline)) void
cpu_save_registers(uint64_t (*registers)[REGISTER_COUNT]) {
    __asm__ volatile("mov %%rbx, 8*%c[bx](%0)\n\t"
                     "mov %%rbp, 8*%c[bp](%0)\n\t"
                     "mov %%rsp, 8*%c[sp](%0)\n\t"
                     "mov %%r12, 8*%c[r12](%0)\n\t"
                     "mov %%r13, 8*%c[r12]+8(%0)\n\t"
                     "mov %%r14, 8*%c[r12]+16(%0)\n\t"
                     "mov %%r15, 8*%c[r12]+24(%0)\n\t"
                     "lea 0(%%rip), %%rax\n\t"
                     "mov %%rax, 8*%c[pc](%0)"
                     :
                     : "D"(registers), [bx] "i"(REGISTER_BX), [bp] "i"(REGISTER_BP),
                       [sp] "i"(REGISTER_SP), [r12] "i"(REGISTER_R12), [pc] "i"(REGISTER_PC)
                     : "rax", "memory");
}
