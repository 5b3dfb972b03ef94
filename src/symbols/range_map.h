// Finds the innermost of many ranges, which may nest, that holds an address.
#pragma once

#include <stdint.h>

#include "base/array.h"

struct range {
    uint64_t start, end;
    uint32_t value;
    uint32_t outer; // One more than the index of the range around this one; 0 for none.
};

// A zeroed map is empty. Add, then sort, then find.
typedef ARRAY(struct range) range_map;

// Ignores an empty range.
void range_map_add(range_map *map, uint64_t start, uint64_t end, uint32_t value);

// Orders by start, then from long to short, then by value: of equal ranges the highest is inmost.
void range_map_sort(range_map *map);

// Both return null if there is none.
const struct range *range_map_find(const range_map *map, uint64_t address);
const struct range *range_map_outer(const range_map *map, const struct range *range);
