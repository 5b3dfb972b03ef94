#include "runtime/alloc/block_table.h"

#include "runtime/alloc/scratch.h"

enum { BUCKET_SLOTS = 8, FIRST_LEVEL_BITS = 9 };

struct block_bucket {
    _Atomic uintptr_t addresses[BUCKET_SLOTS]; // 0 where free.
    uint64_t serials[BUCKET_SLOTS];
};

// Each level has its own hash, so that what crowds one bucket spreads out in the next.
static struct block_bucket *bucket_of(struct block_bucket *buckets, unsigned level,
                                      uintptr_t address) {
    uint64_t hash = (address + level) * 0x9e3779b97f4a7c15u;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93u;
    return &buckets[hash >> (64 - FIRST_LEVEL_BITS - level)];
}

static struct block_bucket *make_level(struct block_table *table, unsigned level) {
    struct block_bucket *present = table->levels[level];
    if (present)
        return present;
    size_t size = sizeof(struct block_bucket) << (FIRST_LEVEL_BITS + level);
    struct block_bucket *made = scratch_map(size);
    if (made && !atomic_compare_exchange_strong(&table->levels[level], &present, made))
        (void)system_call(SYS_munmap, made, size);
    return table->levels[level];
}

static void change_filter(struct block_table *table, uintptr_t address, int change) {
    _Atomic uint8_t *counter = block_filter(table, address);
    uint8_t count = *counter;
    while (count != UINT8_MAX &&
           !atomic_compare_exchange_weak(counter, &count, (uint8_t)(count + change))) {
    }
}

bool block_table_put(struct block_table *table, uintptr_t address, uint64_t serial) {
    for (unsigned level = 0; level < BLOCK_LEVELS && make_level(table, level); level++) {
        struct block_bucket *bucket = bucket_of(table->levels[level], level, address);
        for (int i = 0; i < BUCKET_SLOTS; i++) {
            uintptr_t none = 0;
            if (bucket->addresses[i] ||
                !atomic_compare_exchange_strong(&bucket->addresses[i], &none, address))
                continue;
            bucket->serials[i] = serial;
            change_filter(table, address, +1);
            return true;
        }
    }
    return false;
}

uint64_t block_table_take(struct block_table *table, uintptr_t address) {
    if (!address || !block_table_may_hold(table, address))
        return 0;
    for (unsigned level = 0; level < BLOCK_LEVELS && table->levels[level]; level++) {
        struct block_bucket *bucket = bucket_of(table->levels[level], level, address);
        for (int i = 0; i < BUCKET_SLOTS; i++) {
            if (bucket->addresses[i] != address)
                continue;
            uint64_t serial = bucket->serials[i];
            atomic_store_explicit(&bucket->addresses[i], 0, memory_order_release);
            change_filter(table, address, -1);
            return serial;
        }
    }
    return 0;
}
