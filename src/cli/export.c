#include "cli/commands.h"
#include "cli/output.h"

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
    "  html         .html            the page of `hotwick view`, with its options\n"
    "  svg          .svg             a flame graph for any browser\n"
    "  folded       .folded          lines of `root;...;leaf AMOUNT`; time is in us\n"
    "  pprof        .pprof, .pb.gz   for `go tool pprof`\n"
    "  cpuprofile   .cpuprofile      one thread, for Chrome DevTools and speedscope\n"
    "  trace        .json            stacks and zones, for DevTools and Perfetto\n"
    "  trace-legacy                  the same with V8's old CpuProfileChunk\n"
    "  cpusamples                    the Dart VM's CpuSamples; add --isolate for one\n"
    "  speedscope   .speedscope.json all threads and their zones, for speedscope\n"
    "  hwk          .hwk             a recording of just what the filters select\n"
    "\n" INPUT_HELP "\n"
    "Examples:\n"
    "  hotwick export profile.hwk -o flame.svg\n"
    "  hotwick export profile.hwk --thread worker-1 -o worker.cpuprofile\n"
    "  hotwick export profile.hwk --metric zones --view time -o zones.svg\n"
    "  hotwick export profile.hwk --from 2 --to 5 -o part.hwk\n"
    "  hotwick export profile.hwk -f folded -o - | grep malloc\n";

struct request {
    struct input input;
    struct output output;
    bool help;
};

static bool parse_request(struct request *request, int argc, char **argv, struct error *error) {
    static const struct option options[] = {
        OUTPUT_OPTIONS, {"help", no_argument, NULL, 'h'}, INPUT_OPTIONS, {0}};
    if (!output_parse_options(&request->output, &request->input, &request->help, argc, argv,
                              "o:f:h", options, error))
        return false;
    return request->help || (output_settle(&request->output, &request->input, error) &&
                             input_take_path(&request->input, argc, argv, error));
}

int export_command(int argc, char **argv) {
    struct request request = {0};
    struct input *input = &request.input;
    struct output *output = &request.output;
    struct error error;
    bool done = parse_request(&request, argc, argv, &error);
    if (!done) {
        print_usage_error("export", &error);
    } else if (request.help) {
        fputs(help, stdout);
    } else {
        done = output_spares(output, input->path, &error) && output_open(output, &error) &&
               input_load(input, &error) && output_write(output, input, &error);
        if (!done)
            print_error(&error);
    }
    output_deinit(output);
    input_deinit(input);
    return done ? 0 : STATUS_BAD_INPUT;
}
