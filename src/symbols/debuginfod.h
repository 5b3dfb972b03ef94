// Downloads debug files through libdebuginfod, which is loaded only when a file is wanted.
#pragma once

#include "symbols/options.h"

struct debuginfod;

// Null unless the options ask for it.
struct debuginfod *debuginfod_create(const struct symbol_options *options);
void debuginfod_destroy(struct debuginfod *debuginfod);

// The path of the file in the library's cache, to be freed, or null.
char *debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id);

// Why no more requests are made, or null. A file that the servers lack is no such reason.
const char *debuginfod_problem(const struct debuginfod *debuginfod);
