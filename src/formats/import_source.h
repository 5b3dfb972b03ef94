// A file that is read once, from front to back, so that pipes work too.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

struct import_source {
    FILE *stream;
    const char *name;  // For messages.
    uint64_t offset;   // Of the next byte that import_source_read yields.
    int read_errno;    // Not 0 once a read has failed.
    uint8_t head[512]; // The first bytes, by which the format is found.
    size_t head_size;
};

// Borrows the stream and the name, and fills `head`.
void import_source_init(struct import_source *source, FILE *stream, const char *name);

// Yields less than `size` only at the end of the file or after a failure.
size_t import_source_read(struct import_source *source, void *destination, size_t size);

// False once a read has failed.
bool import_source_check(const struct import_source *source, struct error *error);
