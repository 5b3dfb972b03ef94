// What every command that writes a profile shares: the file, its format and that format's options.
#pragma once

#include "base/output_file.h"
#include "cli/input.h"
#include "report/export_table.h"
#include "report/source_file.h"

enum { OPTION_VIEW = OPTION_FIRST_LONG + 1024, OPTION_NO_SOURCE, OPTION_OUTPUT_SOURCE_MAP };

// For a command's table of options. Its letters are "o:" and "o:f:".
// clang-format off
#define PAGE_OPTIONS \
    {"output", required_argument, NULL, 'o'}, \
    {"no-source", no_argument, NULL, OPTION_NO_SOURCE}, \
    {"source-map", required_argument, NULL, OPTION_OUTPUT_SOURCE_MAP}
#define OUTPUT_OPTIONS \
    PAGE_OPTIONS, \
    {"format", required_argument, NULL, 'f'}, \
    {"view", required_argument, NULL, OPTION_VIEW}
// clang-format on

// Starts zeroed.
struct output {
    const char *path;
    const struct export_format *format;
    int view; // enum view
    bool without_source;
    source_maps source_maps;
    struct output_file file;
};

void output_deinit(struct output *output);

// Takes all options of a command that has only those above, the input's and --help.
bool output_parse_options(struct output *output, struct input *input, bool *help, int argc,
                          char **argv, const char *letters, const struct option *options,
                          struct error *error);

// After the options: finds the format, and checks that it can show what was asked for.
bool output_settle(struct output *output, const struct input *input, struct error *error);

// Fails if the output would replace that file.
bool output_spares(const struct output *output, const char *input_path, struct error *error);

// Comes before the input is read, so that a bad path shows at once.
bool output_open(struct output *output, struct error *error);
bool output_write(struct output *output, const struct input *input, struct error *error);
