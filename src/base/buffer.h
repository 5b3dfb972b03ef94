// Builds binary output in memory: the counterpart of cursor.h. The macros of array.h apply to it.
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/array.h"

// A zeroed buffer is empty.
struct buffer {
    uint8_t *items;
    size_t count, capacity;
};

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
    if (!size)
        return;
    array_reserve(buffer, buffer->count + size);
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

// Unsigned LEB128.
static inline void buffer_add_varint(struct buffer *buffer, uint64_t value) {
    array_reserve(buffer, buffer->count + 10);
    uint8_t *at = buffer->items + buffer->count;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->count = (size_t)(at - buffer->items);
}
