// What each fuzz target defines, and what they share.
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

// Makes an input that gets deep into the code.
void fuzz_make_seed(struct buffer *seed);

// Says whether the input got deep, which the seed must.
bool fuzz_run(const uint8_t *data, size_t size);

void fuzz_append(struct buffer *buffer, const void *bytes, size_t size);
void fuzz_append_file(struct buffer *buffer, const char *path);

// Aborts unless the condition holds.
void fuzz_require(bool condition, const char *what);
