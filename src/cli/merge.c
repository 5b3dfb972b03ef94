#include "formats/merge.h"

#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/output.h"

static const char help[] =
    "Usage: hotwick merge FILE... [-f FORMAT] [FILTER...] -o OUT\n"
    "\n"
    "Joins profiles into one, in which their processes and threads stay apart.\n"
    "Each FILE may be in any format that Hotwick reads; - is standard input.\n"
    "Profiles that ran together keep their distance in time. Others start at once.\n"
    "\n"
    "Options:\n"
    "  -o, --output OUT      where to write; - is standard output\n"
    "  -f, --format FORMAT   as for `hotwick export`, whose other options work too;\n"
    "                        without it, OUT's extension decides\n"
    "\n" INPUT_HELP "\n"
    "Examples:\n"
    "  hotwick merge client.hwk server.hwk -o both.hwk\n"
    "  hotwick merge run-*.cpuprofile -o flame.svg\n";

struct request {
    struct input input;
    struct output output;
    ARRAY(struct merge_input) files;
};

static bool parse_request(struct request *request, int argc, char **argv, struct error *error) {
    if (!output_parse_options(&request->output, &request->input, false, argc, argv, error))
        return false;
    int pipes = 0;
    for (int i = optind; i < argc; i++) {
        pipes += strcmp(argv[i], "-") == 0;
        array_push(&request->files, (struct merge_input){.name = argv[i]});
    }
    if (!request->files.count || pipes > 1)
        return error_set(error, pipes ? "standard input can be read only once"
                                      : "name the files to merge");
    return output_settle(&request->output, &request->input, error);
}

static void release_files(struct request *request) {
    array_each (&request->files, file)
        profile_destroy((struct profile *)file->profile);
    array_deinit(&request->files);
}

static bool merge(struct request *request, struct error *error) {
    struct input *input = &request->input;
    array_each (&request->files, file)
        if (!output_spares(&request->output, file->name, error))
            return false;
    if (!output_open(&request->output, error))
        return false;
    bool any_waiting = false;
    array_each (&request->files, file) {
        if (!(file->profile = input_read(file->name, error)))
            return false;
        any_waiting |= profile_has_waiting(file->profile);
    }
    input->path = "the merged profile";
    input->profile = profile_create();
    if (!merge_profiles(request->files.items, request->files.count, &input->profile->sink, error))
        return false;
    release_files(request);
    // A recording keeps running and waiting apart, so nothing need be left out of it.
    if (request->output.format->write == hwk_export && !input->has_metric && any_waiting)
        input->filter.metric = METRIC_WALL;
    return input_select(input, error) && output_write(&request->output, input, error);
}

int merge_command(int argc, char **argv) {
    struct request request = {0};
    struct error error;
    int status = 0;
    if (!parse_request(&request, argc, argv, &error))
        status = answer_usage("merge", help, &error, STATUS_BAD_INPUT);
    else if (!merge(&request, &error))
        status = fail_on_input(&error);
    release_files(&request);
    output_deinit(&request.output);
    input_deinit(&request.input);
    return status;
}
