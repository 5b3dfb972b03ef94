#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "capture/recording.h"
#include "cli/commands.h"
#include "cli/symbol_flags.h"
#include "report/export_table.h"
#include "report/summary.h"
#include "wire/allocations.h"

static const char help[] =
    "Usage: hotwick record [OPTION...] -- COMMAND [ARGUMENT...]\n"
    "       hotwick record [OPTION...] --pid PID\n"
    "\n"
    "Samples a program with its threads and children, and prints where the time went.\n"
    "\n"
    "Options:\n"
    "  -o, --output FILE     the recording (default: " DEFAULT_RECORDING "); an earlier\n"
    "                        one is kept as FILE.old. FILE.json is a Chrome trace\n"
    "  -f, --format FORMAT   hwk, or trace, whatever the name of the file or pipe\n"
    "  -F, --frequency HZ    samples per second of CPU time (default: 997)\n"
    "  --engine ENGINE       auto (default), perf or signal; see `hotwick doctor`\n"
    "  --wall                also see where threads wait\n"
    "  --alloc[=BYTES]       also sample allocations, once per BYTES on average\n"
    "                        (default: 524288); --alloc=1 records every one\n"
    "  --zone-clock CLOCK    auto (default: cycles, where safe) or monotonic\n"
    "  --zone-cpu            also record each zone's CPU time; costs system calls\n"
    "  --duration TIME       stop recording after 10, 500ms, 2m; the program runs on\n"
    "  -p, --pid PID         attach to a running process, until Ctrl-C; needs\n"
    "                        perf events, and gives no --alloc\n"
    "  --signal NUMBER       the signal engine's signal, if SIGURG will not do\n" SYMBOL_HELP "\n"
    "The exit status is the program's: 128+N if signal N ended it, 127 if it was not\n"
    "found, 126 if it could not start. It is 125 if hotwick itself failed.\n"
    "\n"
    "Examples:\n"
    "  hotwick record -- ./app --its-option\n"
    "  hotwick record -o build.hwk -- make -j8\n"
    "  hotwick record --pid 1234 --duration 10\n";

enum {
    OPTION_ENGINE = OPTION_FIRST_LONG,
    OPTION_WALL,
    OPTION_ALLOC,
    OPTION_ZONE_CLOCK,
    OPTION_ZONE_CPU,
    OPTION_DURATION,
    OPTION_SIGNAL,
};

struct request {
    struct recording_options recording;
    struct symbol_flags symbols;
    bool wants_help, has_format;
};

static bool parse_signal(const char *text, int *number, struct error *error) {
    int64_t value;
    if (!parse_integer("--signal", text, 1, SIGRTMAX, &value, error))
        return false;
    *number = (int)value;
    return value >= SIGRTMIN || value == SIGURG || value == SIGPROF || value == SIGVTALRM ||
           error_set(error, "--signal takes a real-time signal (%d to %d), or %d, %d or %d",
                     SIGRTMIN, SIGRTMAX, SIGURG, SIGVTALRM, SIGPROF);
}

static bool take_option(struct request *request, int option, struct error *error) {
    static const char *const engines[] = {"auto", "perf", "signal", NULL};
    static const char *const formats[] = {"hwk", "trace", NULL};
    static const char *const clocks[] = {"auto", "monotonic", NULL};
    struct recording_options *options = &request->recording;
    int64_t pid = 0, bytes = DEFAULT_ALLOCATION_INTERVAL;
    int choice = 0;
    bool valid = true;
    switch (option) {
    case 'h':
        request->wants_help = true;
        return true;
    case 'o':
        options->path = optarg;
        return strcmp(optarg, "-") != 0 ||
               error_set(error,
                         "the recording cannot go to standard output, which is the program's");
    case 'f':
        request->has_format = true;
        valid = parse_choice("-f", optarg, formats, &choice, error);
        options->as_trace = choice;
        return valid;
    case 'F':
        return parse_integer("-F", optarg, 1, NS_PER_S, &options->collector.rate, error);
    case 'p':
        valid = parse_integer("--pid", optarg, 1, INT_MAX, &pid, error);
        options->collector.pid = (pid_t)pid;
        return valid;
    case OPTION_ENGINE:
        valid = parse_choice("--engine", optarg, engines, &choice, error);
        options->collector.engine = (enum engine_choice)choice;
        return valid;
    case OPTION_WALL:
        options->collector.wall = true;
        return true;
    case OPTION_ALLOC:
        valid =
            !optarg || parse_integer("--alloc", optarg, 1, MOST_ALLOCATION_INTERVAL, &bytes, error);
        options->collector.allocation_interval = (uint64_t)bytes;
        return valid;
    case OPTION_ZONE_CLOCK:
        valid = parse_choice("--zone-clock", optarg, clocks, &choice, error);
        options->collector.monotonic_zones = choice;
        return valid;
    case OPTION_ZONE_CPU:
        options->collector.zone_cpu = true;
        return true;
    case OPTION_DURATION:
        return parse_duration("--duration", optarg, &options->duration_ns, error) &&
               (options->duration_ns || error_set(error, "--duration must be more than 0"));
    case OPTION_SIGNAL:
        return parse_signal(optarg, &options->collector.signal, error);
    default:
        return symbol_flags_take(&request->symbols, option, optarg, error);
    }
}

static bool parse(struct request *request, int argc, char **argv, struct error *error) {
    static const struct option known[] = {
        {"help", no_argument, NULL, 'h'},
        {"output", required_argument, NULL, 'o'},
        {"format", required_argument, NULL, 'f'},
        {"frequency", required_argument, NULL, 'F'},
        {"pid", required_argument, NULL, 'p'},
        {"engine", required_argument, NULL, OPTION_ENGINE},
        {"wall", no_argument, NULL, OPTION_WALL},
        {"alloc", optional_argument, NULL, OPTION_ALLOC},
        {"zone-clock", required_argument, NULL, OPTION_ZONE_CLOCK},
        {"zone-cpu", no_argument, NULL, OPTION_ZONE_CPU},
        {"duration", required_argument, NULL, OPTION_DURATION},
        SYMBOL_OPTIONS,
        {"signal", required_argument, NULL, OPTION_SIGNAL},
        {0},
    };
    for (int option;
         (option = options_next(argc, argv, "+ho:f:F:p:", known, error)) != OPTIONS_END;)
        if (!take_option(request, option, error))
            return false;
    struct recording_options *options = &request->recording;
    options->arguments = argv + optind;
    options->symbols = request->symbols.options;
    const struct export_format *named = export_format_of_path(options->path);
    if (!request->has_format)
        options->as_trace = named && named->write == trace_export;
    if (options->as_trace && options->collector.allocation_interval)
        return error_set(error, "a trace holds no allocations; record --alloc into a .hwk file");
    if (options->collector.pid && optind < argc)
        return error_set(error, "give either --pid or a command, not both");
    if (options->collector.pid && options->collector.allocation_interval)
        return error_set(error,
                         "--alloc cannot attach to a running process; start the program with "
                         "`hotwick record --alloc -- COMMAND`");
    const char *command = optind < argc ? argv[optind] : "";
    if (*command && !command[strspn(command, "0123456789")] &&
        strcmp(argv[optind - 1], "--alloc") == 0)
        return error_set(error, "write the interval as --alloc=%s", command);
    return request->wants_help || options->collector.pid || optind < argc ||
           error_set(error, "no command to profile; put one after `--`, or give --pid");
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
    struct request request = {
        .recording = {.collector.rate = DEFAULT_RATE, .path = DEFAULT_RECORDING}};
    struct error error;
    int status = 0;
    if (!parse(&request, argc, argv, &error)) {
        print_usage_error("record", &error);
        status = STATUS_OWN_FAILURE;
    } else if (request.wants_help) {
        fputs(help, stdout);
    } else {
        struct summary *summary = summary_create();
        status = record(&request.recording, summary);
        summary_destroy(summary);
    }
    symbol_flags_deinit(&request.symbols);
    return status;
}
