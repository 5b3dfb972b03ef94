// The flags that say where else to find debug information.
#pragma once

#include "base/array.h"
#include "cli/options.h"
#include "symbols/options.h"

enum { OPTION_SYMBOLS = OPTION_FIRST_LONG + 512, OPTION_DEBUGINFOD };

// For a command's table of options.
// clang-format off
#define SYMBOL_OPTIONS \
    {"symbols", required_argument, NULL, OPTION_SYMBOLS}, \
    {"debuginfod", no_argument, NULL, OPTION_DEBUGINFOD}
// clang-format on

// For its help.
#define SYMBOL_HELP \
    "  --symbols DIR         also look here for debug files; may be repeated\n" \
    "  --debuginfod          ask the servers in DEBUGINFOD_URLS for debug files\n"

// Starts zeroed.
struct symbol_flags {
    struct symbol_options options;
    ARRAY(const char *) folders;
};

void symbol_flags_deinit(struct symbol_flags *flags);

// For the `default:` of a switch over options_next. For OPTION_STOP it fails and keeps the error.
bool symbol_flags_take(struct symbol_flags *flags, int option, const char *value,
                       struct error *error);
