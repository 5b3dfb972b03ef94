#include <stdio.h>

#include "cli/commands.h"
#include "cli/record_flags.h"
#include "report/export_table.h"
#include "report/summary.h"

static const char help[] =
    "Usage: hotwick record [OPTION...] -- COMMAND [ARGUMENT...]\n"
    "       hotwick record [OPTION...] --pid PID\n"
    "\n"
    "Samples a program with its threads and children, and prints where the time went.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE     the recording (default: " DEFAULT_RECORDING "); an earlier\n"
    "                        one is kept as FILE.old. FILE.json is a Chrome trace\n" RECORD_HELP
    "\n"
    "The exit status is the program's: 128+N if signal N ended it, 127 if it was not\n"
    "found, 126 if it could not start. It is 125 if hotwick itself failed.\n"
    "\n"
    "Examples:\n"
    "  hotwick record -- ./app --its-option\n"
    "  hotwick record -o build.hwk -- make -j8\n"
    "  hotwick record --pid 1234 --duration 10\n";

static bool parse(struct record_flags *flags, int argc, char **argv, struct error *error) {
    static const struct option known[] = {RECORD_OPTIONS, {0}};
    for (int option;
         (option = options_next(argc, argv, RECORD_LETTERS, known, error)) != OPTIONS_END;)
        if (!record_flags_take(flags, option, error))
            return false;
    return record_flags_finish(flags, argc, argv, error);
}

static int record(struct recording_options *options, struct summary *summary) {
    struct error error;
    int status;
    options->observer = summary_sink(summary);
    struct recording *recording = recording_create(options, &status, &error);
    if (!recording) {
        print_error(&error);
        return status;
    }
    if (options->collector.pid)
        print_message("attached to process %d%s. Attaching gives no --alloc.",
                      options->collector.pid, options->duration_ns ? "" : " until Ctrl-C");
    bool written = recording_run(recording, &error);
    summary_print(summary, written ? options->path : NULL, recording_size(recording), stderr);
    if (!written)
        print_error(&error);
    if (written && options->as_trace && recording_size(recording) > MOST_VIEWER_BYTES)
        print_message("warning: the trace is too big for viewers; `hotwick export` cuts a part "
                      "out of it with --from and --to, --process or --thread");
    if (recording_program_runs_on(recording))
        print_message("the recording is complete; waiting for the program to end");
    status = recording_exit_status(recording);
    recording_destroy(recording);
    return written ? status : STATUS_OWN_FAILURE;
}

int record_command(int argc, char **argv) {
    struct record_flags flags;
    record_flags_init(&flags, DEFAULT_RECORDING);
    struct error error;
    int status = 0;
    if (!parse(&flags, argc, argv, &error)) {
        print_usage_error("record", &error);
        status = STATUS_OWN_FAILURE;
    } else if (flags.wants_help) {
        fputs(help, stdout);
    } else {
        struct summary *summary = summary_create();
        status = record(&flags.recording, summary);
        summary_destroy(summary);
    }
    record_flags_deinit(&flags);
    return status;
}
