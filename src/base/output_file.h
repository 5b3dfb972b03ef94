// An output that takes the place of an existing file only once it is complete.
//
// Standard output ("-"), devices and pipes are written directly. A symbolic link stays, and the
// file behind it is replaced. A replaced file keeps its permissions.
#pragma once

#include <stdio.h>

#include "base/error.h"

struct output_file {
    FILE *stream;
    const char *name;   // For messages.
    char *target;       // The file to replace; null when writing directly.
    char *temporary;    // A name beside the target.
    bool has_temporary; // That name exists, and is ours to remove.
};

// Whether both paths lead to one regular file.
bool is_same_file(const char *path, const char *other);

// Borrows the path. Call output_file_deinit whether or not this succeeds.
bool output_file_init(struct output_file *output, const char *path, struct error *error);

// Discards the output unless it was committed.
void output_file_deinit(struct output_file *output);

// Closes the stream. Fails, leaving the target alone, if any write to the stream has failed.
bool output_file_commit(struct output_file *output, struct error *error);
