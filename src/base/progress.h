// One line on standard error that shows long work, and erases itself. It appears only on a
// terminal, and only once the work has taken half a second.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

struct progress {
    int64_t next_ns;
    bool enabled, shown;
};

void progress_init(struct progress *progress);

// Erases the line. Call it before printing anything else.
void progress_deinit(struct progress *progress);

// Costs one reading of the clock unless a redraw is due, which is ten times a second.
void progress_update(struct progress *progress, const char *format, ...) PRINTF_LIKE(2);
