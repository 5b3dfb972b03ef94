#include "base/intern.h"

#include <string.h>
#include <xxhash.h>

void intern_table_deinit(struct intern_table *table) {
    array_each (&table->entries, entry)
        free(entry->bytes);
    array_deinit(&table->entries);
    id_map_deinit(&table->by_hash);
}

// Different bytes with one hash take the following keys. Without a match, `key` gets a free one.
static inline uint32_t find(const struct intern_table *table, const void *bytes, size_t size,
                            uint64_t *key) {
    *key = XXH3_64bits(bytes, size);
    for (uint32_t id; (id = id_map_get(&table->by_hash, *key)); ++*key) {
        const struct interned *entry = &table->entries.items[id - 1];
        if (entry->size == size && memcmp(entry->bytes, bytes, size) == 0)
            return id;
    }
    return 0;
}

uint32_t intern_find(const struct intern_table *table, const char *text) {
    return find(table, text, strlen(text), &(uint64_t){0});
}

uint32_t intern_bytes(struct intern_table *table, const void *bytes, size_t size) {
    if (!size)
        return 0;
    uint64_t key;
    uint32_t id = find(table, bytes, size, &key);
    if (id)
        return id;
    char *copy = memcpy(xmalloc(size + 1), bytes, size);
    copy[size] = '\0';
    array_push(&table->entries, (struct interned){copy, size});
    id_map_put(&table->by_hash, key, intern_count(table));
    return intern_count(table);
}

uint32_t intern_string(struct intern_table *table, const char *text) {
    return text ? intern_bytes(table, text, strlen(text)) : 0;
}
