// How to get from an address in one module to its caller. libdw reads the unwind tables once per
// address, and the answer is kept as a compact rule.
#pragma once

#include "base/array.h"
#include "base/id_map.h"
#include "unwind/cpu.h"

enum rule_kind {
    RULE_NONE,    // The tables do not cover the address.
    RULE_ROOT,    // There is no caller.
    RULE_SIMPLE,  // Nearly all compiled code.
    RULE_GENERAL, // Needs expressions.
    RULE_SIGNAL,  // The caller is a context that the kernel saved.
};

// The frame address is the stack pointer before the call.
struct rule {
    uint8_t kind;
    uint8_t base;                  // The frame address is this register plus `offset`.
    int8_t saved[PRESERVED_COUNT]; // In words from the frame address; 0 if still in its register.
    int32_t offset;                // For RULE_GENERAL, an index in `general`.
};

struct op_range {
    uint32_t first, count; // In `ops`.
};

struct general_rule {
    struct op_range frame_address;
    struct op_range registers[REGISTER_COUNT]; // Empty for one that has no rule.
    bool interrupts;                           // The caller's pc is not a return address.
};

struct rule_table {
    struct module *module;
    Dwarf_CFI *eh_frame;
    bool opened;
    uint64_t entry_point;
    struct id_map by_address; // One more than the index in `rules`.
    ARRAY(struct rule) rules;
    ARRAY(struct general_rule) general;
    ARRAY(Dwarf_Op) ops;
};

// The module must outlive the table.
void rule_table_init(struct rule_table *table, struct module *module);
void rule_table_deinit(struct rule_table *table);

struct rule rule_table_add(struct rule_table *table, uint64_t address);

static inline struct rule rule_table_find(struct rule_table *table, uint64_t address) {
    uint32_t id = id_map_get(&table->by_address, address);
    return id ? table->rules.items[id - 1] : rule_table_add(table, address);
}
