#include "symbols/range_map.h"

#include <stdbool.h>
#include <string.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, FEW_RANGES = 256 };

void range_map_add(range_map *map, uint64_t start, uint64_t end, uint32_t value) {
    if (start < end)
        array_push(map, (struct range){start, end, value, 0});
}

static int compare_ranges(const void *left, const void *right) {
    const struct range *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

// A radix sort, because a large program has hundreds of thousands of symbols.
static void sort_by_start(range_map *map) {
    uint64_t varying_bits = 0;
    bool sorted = true;
    for (size_t i = 1; i < map->count; i++) {
        varying_bits |= map->items[i].start ^ map->items[0].start;
        sorted &= map->items[i - 1].start <= map->items[i].start;
    }
    if (sorted)
        return;
    struct range *from = map->items, *to = xreallocarray(NULL, map->count, sizeof *to);
    for (unsigned shift = 0; shift < 64 && varying_bits >> shift; shift += DIGIT_BITS) {
        uint32_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < map->count; i++)
            next[(from[i].start >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < map->count; i++)
            to[next[(from[i].start >> shift) % DIGITS]++] = from[i];
        struct range *spare = from;
        from = to;
        to = spare;
    }
    free(to);
    map->items = from;
    map->capacity = map->count;
}

static void sort_ties(range_map *map) {
    for (size_t first = 0, end; first < map->count; first = end) {
        bool sorted = true;
        for (end = first + 1; end < map->count && map->items[end].start == map->items[first].start;
             end++)
            sorted &= compare_ranges(&map->items[end - 1], &map->items[end]) <= 0;
        if (!sorted)
            qsort(&map->items[first], end - first, sizeof *map->items, compare_ranges);
    }
}

void range_map_sort(range_map *map) {
    if (map->count <= FEW_RANGES) {
        array_sort(map, compare_ranges);
    } else {
        sort_by_start(map);
        sort_ties(map);
    }
    for (uint32_t i = 0; i < map->count; i++) {
        uint32_t outer = i;
        while (outer && map->items[outer - 1].end <= map->items[i].start)
            outer = map->items[outer - 1].outer;
        map->items[i].outer = outer;
    }
}

const struct range *range_map_outer(const range_map *map, const struct range *range) {
    return range->outer ? &map->items[range->outer - 1] : NULL;
}

const struct range *range_map_find(const range_map *map, uint64_t address) {
    size_t low = 0, high = map->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (map->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct range *range = low ? &map->items[low - 1] : NULL;
    while (range && range->end <= address)
        range = range_map_outer(map, range);
    return range;
}
