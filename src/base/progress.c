#include "base/progress.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define FIRST_DELAY_NS (500 * NS_PER_MS)
#define REDRAW_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

void progress_init(struct progress *progress) {
    const char *terminal = getenv("TERM");
    *progress = (struct progress){
        .next_ns = now_ns() + FIRST_DELAY_NS,
        .enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

void progress_deinit(struct progress *progress) {
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    *progress = (struct progress){0};
}

// A background job would draw over the shell's prompt.
static bool in_background(void) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void progress_update(struct progress *progress, const char *format, ...) {
    if (!progress->enabled || now_ns() < progress->next_ns)
        return;
    progress->next_ns = now_ns() + REDRAW_NS;
    if (in_background())
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    // A line that wrapped could not be erased.
    AUTO_FREE char *line = text_fit(text, terminal_width(stderr) - 1);
    fprintf(stderr, ERASE_LINE "%s", line);
    progress->shown = true;
}
