// Follows instructions without running them. Values are expressed by the registers at the start.
#pragma once

#include "unwind/instruction_x86_64.h"

enum value_kind {
    VALUE_UNKNOWN,
    VALUE_SUM,    // base + offset
    VALUE_LOADED, // What was at base + offset at the start.
};

struct value {
    uint8_t kind, base;
    int32_t offset;
};

enum { TRACE_STORES = 12 };

struct trace {
    uint64_t pc;
    struct value registers[REGISTER_PC];
    struct store {
        struct value address, value;
    } stores[TRACE_STORES]; // Only those that can matter to the caller.
    uint8_t store_count;
    bool after_call; // Only padding has come since a call, which may never return.
};

static inline struct value value_of(unsigned base) {
    return (struct value){VALUE_SUM, (uint8_t)base, 0};
}

static inline bool value_equal(struct value a, struct value b) {
    return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static inline bool value_is_from(struct value value, unsigned base) {
    return value.kind == VALUE_SUM && value.base == base;
}

void trace_init(struct trace *trace, uint64_t pc);

// Steps over calls, takes direct jumps, and does not take branches.
void trace_execute(struct trace *trace, const struct instruction *instruction);

struct value trace_load(const struct trace *trace, struct value address);
