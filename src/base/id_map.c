#include "base/id_map.h"

#include <string.h>

#include "base/memory.h"

void id_map_deinit(struct id_map *map) {
    free(map->slots);
    *map = (struct id_map){0};
}

void id_map_clear(struct id_map *map) {
    if (map->count)
        memset(map->slots, 0, map->capacity * sizeof *map->slots);
    map->count = 0;
}

void id_map_reserve(struct id_map *map, size_t count) {
    if (map->capacity && count * 2 <= map->capacity)
        return;
    struct id_map old = *map;
    for (map->capacity = 16; map->capacity < count * 2;)
        map->capacity *= 2;
    map->slots = xcalloc(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].id)
            *id_map_probe(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void id_map_put(struct id_map *map, uint64_t key, uint32_t id) {
    id_map_reserve(map, map->count + 1);
    struct id_slot *slot = id_map_probe(map, key);
    map->count += !slot->id;
    *slot = (struct id_slot){key, id};
}

void id_map_remove(struct id_map *map, uint64_t key) {
    if (!id_map_get(map, key))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(id_map_probe(map, key) - map->slots);
    // Move back each follower that the hole would cut off from its home.
    for (size_t next = (hole + 1) & mask; map->slots[next].id; next = (next + 1) & mask) {
        size_t displacement = (next - id_map_home(map, map->slots[next].key)) & mask;
        if (displacement >= ((next - hole) & mask)) {
            map->slots[hole] = map->slots[next];
            hole = next;
        }
    }
    map->slots[hole].id = 0;
    map->count--;
}
