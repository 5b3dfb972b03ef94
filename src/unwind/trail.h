// Unwinds one thread's stacks in turn, each only up to where it joins the one before, and tells how
// to know a stack again without unwinding it.
#pragma once

#include "unwind/unwind.h"

// All that the frames beyond this one depend on, besides memory and code.
struct trail_step {
    uint64_t sp, pc, preserved[PRESERVED_COUNT];
    uint32_t known;
    struct unwound_frame frame;
    struct rule rule;
};

// A zeroed trail is empty.
struct trail {
    ARRAY(struct trail_step) steps; // Outermost first.
    size_t kept;                    // The steps that are left from the stack before.
    enum unwind_end end;
    ARRAY(struct trail_step) fresh;
};

void trail_deinit(struct trail *trail);

// Gives the frames that `unwind` would, for registers that were taken at a call. The code must be
// as it was last time, and so must the memory from `unchanged_from` up, unless that is UINT64_MAX.
//
// False, with an empty trail, for a stack that only `unwind` can do: one with a signal, generated
// code or a wrong rule.
bool trail_follow(struct trail *trail, const struct registers *registers,
                  const struct stack_memory *memory, struct code_map *map, uint64_t unchanged_from);

enum { SIGNATURE_WORDS = 64 };

// The few values that decide a stack's frames: mostly its return addresses.
struct stack_signature {
    uint64_t sp, pc;
    bool needs_fp;
    uint64_t fp;
    uint32_t count;
    struct signature_word {
        uint64_t address, value;
    } words[SIGNATURE_WORDS];
};

// False for a stack that is deep or incomplete, or has a rule that is not plain.
bool trail_sign(const struct trail *trail, struct stack_signature *signature);

// Whether these unwind to the frames that were signed, given the same code.
bool signature_matches(const struct stack_signature *signature, uint64_t sp, uint64_t pc,
                       uint64_t fp, const struct stack_memory *memory);
