// How to get from one address to its caller.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PRESERVED_COUNT = 6, WORD_SIZE = 8, RETURN_ADDRESS_OFFSET = -WORD_SIZE };

enum rule_kind {
    RULE_NONE,    // Neither the tables nor the code tell.
    RULE_ROOT,    // There is no caller.
    RULE_SIMPLE,  // Nearly all compiled code.
    RULE_GENERAL, // Needs expressions.
    RULE_SIGNAL,  // The caller is a context that the kernel saved.
    RULE_FALSE,   // Nothing returns to this address, so the step that led here was wrong.
};

enum rule_flag {
    RULE_INFERRED = 1,    // From the code, so it counts only if it yields a return address.
    RULE_ENTERED = 2,     // The return address is the start of this code, not the end of a call.
    RULE_INTERRUPTS = 4,  // The caller's pc is not a return address.
    RULE_AFTER_CLONE = 8, // A new thread passes here too, and has no caller.
};

enum { SAVED_NOWHERE = INT8_MIN };

// The frame address is the stack pointer before the call.
struct rule {
    uint8_t kind;
    uint8_t base;                  // The frame address is this register plus `offset`.
    int8_t saved[PRESERVED_COUNT]; // In words from the frame address; 0 if still in its register.
    int32_t offset;                // For RULE_GENERAL, an index in the table's `general`.
    uint8_t flags;
    uint8_t return_register; // One more than its number, if the address is not on the stack.
};

// Where a frame stands. For a caller, `pc` is the return address.
struct place {
    uint64_t pc;
    bool interrupted;
};

// An address inside the instruction that is under way.
static inline uint64_t place_address(struct place place) {
    return place.pc - !place.interrupted;
}
