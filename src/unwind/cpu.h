// What the unwinder needs to know about a CPU, beyond its registers.
#pragma once

#include "symbols/module.h"
#include "unwind/machine.h"

enum { PRESERVED_COUNT = 6, WORD_SIZE = 8, RETURN_ADDRESS_OFFSET = -WORD_SIZE };

// The registers that a call preserves.
extern const uint8_t preserved_registers[PRESERVED_COUNT];

// Whether a call instruction ends right before this ELF address.
bool follows_call(const struct module *module, uint64_t address);

// Whether the address is in the few instructions that return from a signal handler.
bool is_signal_return(const struct module *module, uint64_t address);

// Reads the context that the kernel saved for a handler which has just returned.
bool restore_signal_context(struct registers *registers, const struct stack_memory *memory);
