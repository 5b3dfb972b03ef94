// Reading a command line, and saying what is wrong with it.
#pragma once

#include <getopt.h>

#include "base/parse.h"

enum {
    OPTIONS_END = -1,
    OPTION_BAD = '?',
    OPTION_FIRST_LONG = 256, // Where a command's values for options without a letter start.
};

// getopt_long, with a description in `error` when it returns OPTION_BAD. A "+" at the start of
// `letters` stops at the first operand. Values are in optarg, and operands start at optind.
int options_next(int argc, char **argv, const char *letters, const struct option *options,
                 struct error *error);

// Whether `typed` looks like a slip of the fingers for `word`.
bool is_near_miss(const char *typed, const char *word);

// One line on standard error after "hotwick: ", with names in it made safe for a terminal.
void print_message(const char *format, ...) PRINTF_LIKE(1);
void print_error(const struct error *error);

// The same, and a pointer to the command's help.
void print_usage_error(const char *command, const struct error *error);
