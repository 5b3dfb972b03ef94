// The sampled blocks that are still live, by address. Every free asks it, so a miss is one load.
//
// It takes no lock, and is whole at any instant, as fork needs. That rests on one rule: calls for
// the same address do not overlap, because an address has one owner at a time.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { BLOCK_FILTER_SIZE = 1 << 18, BLOCK_LEVELS = 20 };

// A zeroed table is empty. It never shrinks.
struct block_table {
    // Each has twice the buckets of the one before. A block goes in the largest that has room for
    // it, so most lookups end at their first.
    struct block_bucket *_Atomic levels[BLOCK_LEVELS];
    _Atomic unsigned top_level; // The largest in use. Smaller ones may have been skipped.
    bool holds_most;            // Of all blocks. Once it has to grow, it skips the small levels.
    _Atomic uint8_t filter[BLOCK_FILTER_SIZE]; // Counts the blocks. At its maximum it sticks.
};

// Neighbours share a cache line here, as they tend to be freed together.
static inline _Atomic uint8_t *block_filter(struct block_table *table, uintptr_t address) {
    return &table->filter[(address >> 6 ^ address >> 24) % BLOCK_FILTER_SIZE];
}

static inline bool block_table_may_hold(struct block_table *table, uintptr_t address) {
    return __builtin_expect(
        atomic_load_explicit(block_filter(table, address), memory_order_relaxed) != 0, 0);
}

// From now on the table may hold this address, without holding it.
static inline void block_table_flag(struct block_table *table, uintptr_t address) {
    *block_filter(table, address) = UINT8_MAX;
}

#pragma GCC visibility push(hidden)

// Lets the cache fetch what a put will need.
void block_table_prefetch(struct block_table *table, uintptr_t address);

// The address must not be in the table, and neither number may be 0. False without memory.
bool block_table_put(struct block_table *table, uintptr_t address, uint64_t serial);

// Removes the block, and returns its serial or 0.
uint64_t block_table_take(struct block_table *table, uintptr_t address);

#pragma GCC visibility pop
