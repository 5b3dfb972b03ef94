// Reads the calling thread's stack without allocating, locking or faulting.
#pragma once

#include <stdatomic.h>

#include "runtime/control.h"

// What a thread knows of the stack that it started on. It starts out zeroed.
struct stack_bounds {
    uintptr_t low, top;
    uintptr_t proven;     // All from here to the top could be read...
    uint64_t protections; // ...when `stack_protections` was this.
};

struct stack_bytes {
    struct blob_part part;
    struct stack_buffer *buffer;
};

#pragma GCC visibility push(hidden)

// Grows whenever the program takes read access from some memory. 0 where nothing watches for that.
extern _Atomic uint64_t stack_protections;

// The bytes from `sp` up, as far as they can be had. They last until `stack_release`.
struct stack_bytes stack_acquire(struct stack_bounds *bounds, uintptr_t sp);
void stack_release(struct stack_bytes bytes);

#pragma GCC visibility pop
