// A function that can fail returns false or null, and describes the failure in its last argument.
#pragma once

#include <stdbool.h>

#include "base/memory.h"

// The message names the file, the place and the cause. It has no "hotwick: " and no final newline.
struct error {
    char message[1024];
};

// Both return false, for `return error_set(...)`. The second appends ": " and errno's text.
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
bool error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);
