#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output_file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "formats/export.h"

static const char help[] =
    "Write a recording in a format that other tools read.\n"
    "\n"
    "Usage: hotwick export [FILE] [-f FORMAT] [FILTER...] -o OUT\n"
    "\n"
    "FILE is " DEFAULT_RECORDING " unless given; - is standard input.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT      where to write; - is standard output\n"
    "  -f, --format FORMAT   one of those below; without it, OUT's extension decides\n"
    "  --view VIEW           for svg: merged (default), own (a bar for each name),\n"
    "                        or time (zones in time order, for each thread)\n"
    "  -h, --help            show this help\n"
    "\n"
    "Formats:\n"
    "  svg          .svg             a flame graph for any browser\n"
    "  folded       .folded          lines of `root;...;leaf AMOUNT`; time is in us\n"
    "  pprof        .pprof, .pb.gz   for `go tool pprof`\n"
    "  cpuprofile   .cpuprofile      one thread, for Chrome DevTools and speedscope\n"
    "  hwk          .hwk             a recording of just what the filters select\n"
    "\n" INPUT_HELP "\n"
    "Examples:\n"
    "  hotwick export profile.hwk -o flame.svg\n"
    "  hotwick export profile.hwk --thread worker-1 -o worker.cpuprofile\n"
    "  hotwick export profile.hwk --metric zones --view time -o zones.svg\n"
    "  hotwick export profile.hwk --from 2 --to 5 -o part.hwk\n"
    "  hotwick export profile.hwk -f folded -o - | grep malloc\n";

enum { OPTION_VIEW = OPTION_FIRST_LONG };

struct request {
    struct input input;
    const char *output_path;
    const struct export_format *format;
    int view; // enum view
    bool help;
};

static struct error format_names(void) {
    struct error names = {""};
    for (const struct export_format *format = export_formats; format->name; format++) {
        size_t used = strlen(names.message);
        const char *separator = format[1].name ? ", " : " or ";
        snprintf(names.message + used, sizeof names.message - used, "%s%s", used ? separator : "",
                 format->name);
    }
    return names;
}

static bool take_option(struct request *request, int option, struct error *error) {
    switch (option) {
    case 'o':
        request->output_path = optarg;
        return true;
    case 'f':
        request->format = export_format_named(optarg);
        return request->format || error_set(error, "unknown format '%.200s'; choose %s", optarg,
                                            format_names().message);
    case OPTION_VIEW:
        return parse_choice("--view", optarg, view_names, &request->view, error);
    case 'h':
        request->help = true;
        return true;
    default:
        return input_take_option(&request->input, option, optarg, error);
    }
}

static bool settle_output(struct request *request, struct error *error) {
    if (!request->format)
        request->format = export_format_of_path(request->output_path);
    if (!*request->output_path)
        error_set(error, "say where to write with -o OUT, such as -o flame.svg or -o -");
    else if (!request->format)
        error_set(error, "'%.200s' does not tell the format; add -f with %s", request->output_path,
                  format_names().message);
    return *request->output_path && request->format &&
           export_check(request->format, request->input.filter.metric, request->view, error);
}

static bool parse_request(struct request *request, int argc, char **argv, struct error *error) {
    static const struct option options[] = {{"output", required_argument, NULL, 'o'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"view", required_argument, NULL, OPTION_VIEW},
                                            {"help", no_argument, NULL, 'h'},
                                            INPUT_OPTIONS,
                                            {0}};
    for (int option; (option = options_next(argc, argv, "o:f:h", options, error)) != OPTIONS_END;)
        if (!take_option(request, option, error))
            return false;
    return request->help ||
           (settle_output(request, error) && input_take_path(&request->input, argc, argv, error));
}

static bool stat_operand(const char *path, int standard_stream, struct stat *status) {
    return (strcmp(path, "-") == 0 ? fstat(standard_stream, status) : stat(path, status)) == 0;
}

static bool overwrites_input(const struct request *request) {
    struct stat in, out;
    return stat_operand(request->input.path, STDIN_FILENO, &in) &&
           stat_operand(request->output_path, STDOUT_FILENO, &out) && S_ISREG(in.st_mode) &&
           in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

static void describe_filter(char **description, const char *kind, const char *value) {
    if (!value)
        return;
    AUTO_FREE char *before = *description;
    *description = xasprintf("%s%s%s %s", before, *before ? ", " : "", kind, value);
}

static char *describe_filters(const struct filter *filter) {
    char *description = xstrdup("");
    describe_filter(&description, "process", filter->process);
    describe_filter(&description, "thread", filter->thread);
    describe_filter(&description, "isolate", filter->isolate);
    describe_filter(&description, "tag", filter->tag);
    describe_filter(&description, "zone", filter->zone);
    describe_filter(&description, "focus", filter->focus);
    if (filter->from_ns)
        describe_filter(&description, "from", format_duration(filter->from_ns).text);
    if (filter->has_to)
        describe_filter(&description, "to", format_duration(filter->to_ns).text);
    return description;
}

static bool has_other_data(const struct profile *profile) {
    array_each (&profile->tracks, track)
        if (track->marks)
            return true;
    return profile->allocations.count;
}

static void warn_of_missing_data(const struct request *request) {
    const struct selection *selection = &request->input.selection;
    warning_list losses = export_losses(selection);
    array_each (&losses, loss)
        print_message("warning: t%.*s", (int)strlen(*loss) - 2, *loss + 1); // As a phrase.
    warning_list_deinit(&losses);
    if (request->format->write == hwk_export && has_other_data(request->input.profile))
        return;
    array_each (&selection->profile->samples, sample)
        if (selection_has(selection, sample))
            return;
    if (metric_is_derived(selection->metric))
        print_message("warning: the selection has no %s, so the export shows none",
                      metric_noun(selection->metric));
    else
        print_message("warning: %s", selection->profile->samples.count
                                         ? "no sample passes the filters, so the export is empty"
                                         : "the recording has no samples, so the export is empty");
}

static bool export_to(struct output_file *output, struct request *request, struct error *error) {
    if (overwrites_input(request))
        return error_set(error, "%s is the recording being read; write to another file",
                         request->input.path);
    if (!output_file_init(output, request->output_path, error))
        return false;
    if (request->format->binary && isatty(fileno(output->stream)))
        return error_set(error, "%s is a binary format and %s is a terminal; name a file with -o",
                         request->format->name, output->name);
    if (!input_load(&request->input, error))
        return false;
    warn_of_missing_data(request);

    AUTO_FREE char *filters = describe_filters(&request->input.filter);
    struct export_job job = {.selection = &request->input.selection,
                             .filters = filters,
                             .stream = output->stream,
                             .name = output->name,
                             .view = request->view};
    if (!request->format->write(&job, error) || !output_file_commit(output, error))
        return false;
    if (*job.remark)
        print_message("%s", job.remark);
    return true;
}

int export_command(int argc, char **argv) {
    struct request request = {.output_path = ""};
    struct error error;
    if (!parse_request(&request, argc, argv, &error)) {
        print_usage_error("export", &error);
        return STATUS_BAD_INPUT;
    }
    if (request.help) {
        fputs(help, stdout);
        return 0;
    }
    signal(SIGXFSZ, SIG_IGN); // A file size limit then gives an error that we can explain.
    struct output_file output = {0};
    bool exported = export_to(&output, &request, &error);
    if (!exported)
        print_error(&error);
    output_file_deinit(&output);
    input_deinit(&request.input);
    return exported ? 0 : STATUS_BAD_INPUT;
}
