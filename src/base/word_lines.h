// Reads a small file that a person wrote, as lines of words.
//
// Words are split as a shell splits them, with no expansion: '...' keeps everything, "..." knows
// \" and \\, a backslash elsewhere keeps the next character, and a # that starts a word starts a
// comment. A quote ends on its line. The file is UTF-8, or UTF-16 with a byte-order mark, and its
// lines end with LF, CRLF or CR.
#pragma once

#include "base/array.h"
#include "base/error.h"

enum { WORD_LINES_SIZE_LIMIT = 1 << 20 };

struct word {
    const char *text;
    // The line as it was typed, from this word on, with any comment and without trailing blanks.
    const char *rest;
    bool quoted; // In whole or in part.
};

// Has at least one word.
struct word_line {
    const char *path;
    unsigned number; // From 1.
    size_t indent;   // The blanks before the first word.
    ARRAY(struct word) words;
};

// Owns all that its lines point to.
struct word_lines {
    ARRAY(struct word_line) lines;
    char *path, *typed, *texts;
};

// Both need `word_lines_deinit` even if they fail. To the second, `path` is only a name for errors.
bool word_lines_read(struct word_lines *file, const char *path, struct error *error);
bool word_lines_parse(struct word_lines *file, const char *path, const void *bytes, size_t size,
                      struct error *error);
void word_lines_deinit(struct word_lines *file);

// Sets "PATH:NUMBER: ..." and returns false. The arguments may include the error's own message.
bool word_line_error(const struct word_line *line, struct error *error, const char *format, ...)
    PRINTF_LIKE(3);
