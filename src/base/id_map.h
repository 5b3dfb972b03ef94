// A hash table from 64-bit keys to nonzero 32-bit ids. A zeroed map is empty.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_slot {
    uint64_t key;
    uint32_t id;
} __attribute__((packed, aligned(4)));

struct id_map {
    struct id_slot *slots;
    size_t count, capacity;
};

void id_map_deinit(struct id_map *map);

// Empties the map and keeps its memory.
void id_map_clear(struct id_map *map);

// Makes room for `count` keys at once.
void id_map_reserve(struct id_map *map, size_t count);

// Adds the key or replaces its id.
void id_map_put(struct id_map *map, uint64_t key, uint32_t id);
void id_map_remove(struct id_map *map, uint64_t key);

static inline uint64_t id_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

static inline size_t id_map_home(const struct id_map *map, uint64_t key) {
    __uint128_t product = (__uint128_t)key * 0x9e3779b97f4a7c15u;
    uint64_t mixed = ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xd6e8feb86659fd93u;
    return (mixed >> 32) & (map->capacity - 1);
}

// The slot that holds the key, or the free one where it belongs. The map must have slots.
static inline struct id_slot *id_map_probe(const struct id_map *map, uint64_t key) {
    size_t index = id_map_home(map, key);
    while (map->slots[index].id && map->slots[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->slots[index];
}

// Zero when the key is absent.
static inline uint32_t id_map_get(const struct id_map *map, uint64_t key) {
    return map->capacity ? id_map_probe(map, key)->id : 0;
}
