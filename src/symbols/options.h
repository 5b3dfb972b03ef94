// Where to look for debug information beyond the usual places. Zero is the default.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct symbol_options {
    const char *const *folders; // Searched by build id, debug link and file name.
    size_t folder_count;
    bool debuginfod;               // Ask the servers in DEBUGINFOD_URLS for what is missing.
    int64_t debuginfod_timeout_ns; // How long a server may stay silent. The default is 10 s.
};
