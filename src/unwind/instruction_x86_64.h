// Decodes as much of an x86-64 instruction as following the stack takes.
#pragma once

#include "symbols/module.h"
#include "wire/registers.h"

enum { LONGEST_INSTRUCTION = 15, NO_REGISTER = 0xff };

enum operation {
    OP_OTHER,   // Only `written` matters.
    OP_PADDING, // A no-op.
    OP_STOP,    // A trap.
    OP_RETURN,
    OP_JUMP, // These three go to `target`.
    OP_BRANCH,
    OP_CALL,
    OP_JUMP_POINTER, // These two go through a pointer that is stored at `target`.
    OP_CALL_POINTER,
    OP_JUMP_COMPUTED,
    OP_CALL_COMPUTED,
    OP_PUSH, // `source`, which may be NO_REGISTER.
    OP_POP,  // Into `destination`, likewise.
    OP_LEAVE,
    OP_MOVE,  // destination = source + offset
    OP_LOAD,  // destination = [source + offset]
    OP_STORE, // [destination + offset] = source
};

// Registers have DWARF's numbers.
struct instruction {
    uint8_t length, operation, source, destination;
    uint16_t written; // The general registers that it may change in other ways, a bit each.
    int32_t offset;
    uint64_t target;
};

bool instruction_decode(const uint8_t *code, size_t size, uint64_t address,
                        struct instruction *instruction);
bool instruction_at(const struct module *module, uint64_t address, struct instruction *instruction);

// The call that ends at this address, if the bytes can be read as one.
bool call_before(const struct module *module, uint64_t address, struct instruction *call);

static inline bool is_call(const struct instruction *instruction) {
    return instruction->operation == OP_CALL || instruction->operation == OP_CALL_POINTER ||
           instruction->operation == OP_CALL_COMPUTED;
}

// Whether the next instruction is never reached from this one.
static inline bool ends_flow(const struct instruction *instruction) {
    uint8_t operation = instruction->operation;
    return operation == OP_STOP || operation == OP_RETURN || operation == OP_JUMP ||
           operation == OP_JUMP_POINTER || operation == OP_JUMP_COMPUTED;
}
