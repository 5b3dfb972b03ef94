// What DWARF needs from a cursor beyond src/base.
#pragma once

#include "base/cursor.h"

// Signed LEB128.
static inline int64_t cursor_signed_varint(struct cursor *cursor) {
    const uint8_t *start = cursor->at;
    uint64_t value = cursor_varint(cursor);
    size_t bits = 7 * (size_t)(cursor->at - start);
    if (!cursor->failed && bits < 64 && cursor->at[-1] & 0x40)
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}

// The length that opens a unit or table, which also tells whether offsets take 4 or 8 bytes.
static inline uint64_t cursor_initial_length(struct cursor *cursor, uint8_t *offset_size) {
    uint64_t length = cursor_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return length == UINT32_MAX ? cursor_u64(cursor) : length;
}

// Steps over `size` bytes and returns a cursor for them alone.
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t size) {
    const uint8_t *start = cursor->at;
    cursor_take(cursor, size);
    return (struct cursor){cursor->failed ? cursor->at : start, cursor->at, cursor->failed};
}
