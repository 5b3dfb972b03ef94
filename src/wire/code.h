// Generated code, as the code stream of wire/marks.h carries it.
//
// Each blob starts with 64 bits that count the code records lost before it. A loss may have hidden
// a retirement, so a reader then forgets all code, and the writer sends again what is live.
#pragma once

#include <stdint.h>

// RECORD_CODE. The lines follow; then the name, the url and the deopt reason, each with its zero.
// It retires whatever it overlaps.
struct wire_code {
    uint64_t start, end;
    uint32_t script_id, line, column;
    uint32_t line_count;
};

// By rising offset.
struct wire_code_line {
    uint32_t offset, line;
};

// RECORD_CODE_RETIRED: all code that overlaps the range.
struct wire_code_range {
    uint64_t start, end;
};

enum { WIRE_CODE_MAX_LINES = 1000000, WIRE_CODE_MAX_TEXT = 4096 };

// For tsearch, over structs that start with a range. Ranges that overlap are equal.
static inline int wire_code_compare(const void *left, const void *right) {
    const uint64_t *a = left, *b = right;
    return (a[0] >= b[1]) - (a[1] <= b[0]);
}
