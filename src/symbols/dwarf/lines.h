// A unit's source files and line numbers.
#pragma once

#include "symbols/dwarf/unit.h"

void line_table_destroy(struct line_table *table);

// The path of a file number, joined with the compilation folder, or null.
const char *unit_file_path(struct unit *unit, uint64_t number);

// Leaves the outputs alone if the address has no row.
void unit_find_line(struct unit *unit, uint64_t address, const char **path, uint32_t *line);

// Removes "." and ".." steps and repeated slashes, in place.
void normalize_path(char *path);
