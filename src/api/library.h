// What the files behind <hotwick/hotwick.h> share. All of it keeps errno.
#pragma once

#include <hotwick/hotwick.h>

#include "base/memory.h"
#include "runtime/control.h"

// Sets the calling thread's hwk_last_error, and returns `status`.
hwk_status api_fail(hwk_status status, const char *format, ...) PRINTF_LIKE(2);

// Sets the calling thread's hwk_last_warning. Fails only for a text that there is no memory for.
hwk_status api_warn(const char *text);

// Whatever may reach `out_of_memory` runs inside this, and takes its locks outside. Returns the
// work's status, or HWK_ERROR_MEMORY. It does not keep errno.
hwk_status api_try(hwk_status (*work)(void *context), void *context);

// Whether hwk_isolate_create has returned it.
bool api_made_isolate(hwk_isolate isolate);

// The control of the process's one core. After the first call this costs little more than a load.
// Null, with hwk_last_error set, if that core is from another version of Hotwick.
const struct runtime_control *api_control(void);

// A name in that core, or 0 with hwk_last_error set. `noun` is for messages.
uint32_t api_define(enum name_kind kind, const char *noun, const char *name);

// For structs that start with their size. `type` is for messages.

// Fills `ours` from the caller's struct, and with zeros where that is null or shorter. Fails if it
// is longer and uses the rest.
hwk_status api_read_struct(void *ours, size_t size, const void *theirs, const char *type);

// Fills all of the caller's struct but its size, with zeros where it is longer than ours.
hwk_status api_write_struct(void *theirs, const void *ours, size_t size, const char *type);
