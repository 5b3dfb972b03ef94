#pragma once

#include "wire/allocations.h"

// Stores where the calling function is, and the registers that calls preserve. Its frame must last
// until the stack has been copied.
static inline __attribute__((always_inline)) void
cpu_save_registers(struct call_registers *registers) {
    __asm__ volatile("mov %%rsp, (%0)\n\t"
                     "lea 0(%%rip), %%rax\n\t"
                     "mov %%rax, 8(%0)\n\t"
                     "mov %%rbp, 16(%0)\n\t"
                     "mov %%rbx, 24(%0)\n\t"
                     "mov %%r12, 32(%0)\n\t"
                     "mov %%r13, 40(%0)\n\t"
                     "mov %%r14, 48(%0)\n\t"
                     "mov %%r15, 56(%0)"
                     :
                     : "r"(registers)
                     : "rax", "memory");
}
