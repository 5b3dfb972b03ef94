// A thread's registers and the copies of its stack, as one frame sees them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "wire/registers.h"

enum { ALL_REGISTERS = (1u << REGISTER_COUNT) - 1 };

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint32_t known; // One bit each. The stack pointer and the pc are always known.
};

struct stack_copy {
    uint64_t start; // Where the bytes were.
    const uint8_t *bytes;
    size_t size;
};

// The second copy is for the stack that a signal interrupted, and is usually empty.
struct stack_memory {
    struct stack_copy copies[2];
};

static inline bool register_known(const struct registers *registers, uint64_t number) {
    return number < REGISTER_COUNT && registers->known >> number & 1;
}

static inline void register_set(struct registers *registers, unsigned number, uint64_t value) {
    registers->values[number] = value;
    registers->known |= 1u << number;
}

static inline bool stack_read(const struct stack_memory *memory, uint64_t address,
                              uint64_t *value) {
    for (int i = 0; i < 2; i++) {
        const struct stack_copy *copy = &memory->copies[i];
        if (copy->size >= sizeof *value && address - copy->start <= copy->size - sizeof *value) {
            memcpy(value, copy->bytes + (address - copy->start), sizeof *value);
            return true;
        }
    }
    return false;
}
