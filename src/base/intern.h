// Gives each distinct string, or run of bytes, a dense id and one lasting copy.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/id_map.h"

struct interned {
    char *bytes; // Followed by a zero byte.
    size_t size;
};

// A zeroed table is empty. Id 0 is the empty string; the others count up from 1.
struct intern_table {
    ARRAY(struct interned) entries;
    struct id_map by_hash;
};

void intern_table_deinit(struct intern_table *table);

uint32_t intern_bytes(struct intern_table *table, const void *bytes, size_t size);

// Null counts as the empty string.
uint32_t intern_string(struct intern_table *table, const char *text);

// Adds nothing. 0 if the table lacks it.
uint32_t intern_find(const struct intern_table *table, const char *text);

// The copy lasts as long as the table, so equal strings have equal pointers.
static inline const char *interned_text(const struct intern_table *table, uint32_t id) {
    return id ? table->entries.items[id - 1].bytes : "";
}

static inline const char *intern_copy(struct intern_table *table, const char *text) {
    return interned_text(table, intern_string(table, text));
}

// The highest id given so far.
static inline uint32_t intern_count(const struct intern_table *table) {
    return (uint32_t)table->entries.count;
}
