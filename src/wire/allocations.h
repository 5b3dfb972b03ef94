// The blobs in which a process reports its allocations. They travel with its marks.
#pragma once

#include <stdint.h>

#include "wire/registers.h"

enum {
    DEFAULT_ALLOCATION_INTERVAL = 512 << 10,
    ALLOCATION_MAX_STACK = 256 << 10,
    ALLOCATION_SERIAL_BITS = 40,
};
#define MOST_ALLOCATION_INTERVAL (UINT64_C(1) << 40)

// RECORD_ALLOCATION: this, then the stack's bytes from the stack pointer up. Only the registers
// that calls preserve mean anything.
struct wire_allocation {
    uint64_t serial; // Unique in the process, and not 0.
    uint64_t size;
    // The block's chance was 1 - exp(-size / interval), where an empty one counts as one byte. With
    // an interval of 1 it was certain.
    uint64_t interval;
    uint64_t caller;     // Where the allocator returns to. The frames below that are ours.
    uint32_t class_name; // 0 for the malloc family.
    int32_t tid;         // 0 for the thread whose stream this is.
    uint64_t registers[REGISTER_COUNT];
};

// RECORD_FREE holds a serial.

// RECORD_HOOKS holds one of these as 32 bits. Each program sends it once under `record --alloc`.
enum hooks_state {
    HOOKS_ACTIVE,
    HOOKS_BEHIND_PROGRAM, // The executable defines malloc itself.
    HOOKS_LEFT_TO_SANITIZER,
    HOOKS_SANDBOXED, // Sent later: the program is about to install a seccomp filter.
    HOOKS_STATE_COUNT,
};
