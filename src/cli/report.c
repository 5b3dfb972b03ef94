#include <string.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "report/report.h"

static const char help[] =
    "Usage: hotwick report [FILE] [VIEW] [OPTION...]\n"
    "\n"
    "Shows where the time in a profile went. FILE is " DEFAULT_RECORDING " unless given.\n"
    "Without a view, lists functions with their self and total time, and then any\n"
    "zones, frames, spans, counters and allocations, and why some were slow.\n"
    "\n"
    "Views:\n"
    "  --top-down            the call tree, from each thread's first function\n"
    "  --bottom-up           functions by self time, with the callers that lead there\n"
    "  --calls FUNCTION      the callers and callees of one function\n"
    "  --source FUNCTION     its source, with the time of each line\n"
    "  --by GROUP            time per thread, process, isolate or tag\n"
    "\n"
    "FUNCTION is a name, a part of one, or a pattern with * and ?.\n"
    "\n"
    "Options:\n"
    "  --sort self|total     the order of functions and zones (default self)\n"
    "  -n, --limit N         rows in a list (default 30; 0 for all; JSON has all)\n"
    "  --min-share PERCENT   the smallest row in a tree (default 1; 0 for all)\n"
    "  --source-map OLD=NEW  seek the sources of folder OLD in NEW; may be repeated\n"
    "  --json                the same view for programs\n"
    "\n" INPUT_HELP "\n"
    "Examples:\n"
    "  hotwick report profile.hwk --sort total\n"
    "  hotwick report profile.hwk --bottom-up --thread 'worker*' --from 2 --to 5\n"
    "  hotwick report profile.hwk --calls malloc\n"
    "  hotwick report profile.hwk --source parse --source-map /build=$HOME/src\n"
    "  hotwick report profile.hwk --zone physics\n"
    "  hotwick report profile.hwk --bottom-up --metric live-bytes\n"
    "  hotwick report profile.hwk --json | jq '.functions[0]'\n";

enum {
    OPTION_TOP_DOWN = OPTION_FIRST_LONG,
    OPTION_BOTTOM_UP,
    OPTION_CALLS,
    OPTION_SOURCE,
    OPTION_BY,
    OPTION_SORT,
    OPTION_MIN_SHARE,
    OPTION_SOURCE_MAP,
    OPTION_JSON,
};

static const struct option options[] = {
    {"top-down", no_argument, NULL, OPTION_TOP_DOWN},
    {"bottom-up", no_argument, NULL, OPTION_BOTTOM_UP},
    {"calls", required_argument, NULL, OPTION_CALLS},
    {"source", required_argument, NULL, OPTION_SOURCE},
    {"by", required_argument, NULL, OPTION_BY},
    {"sort", required_argument, NULL, OPTION_SORT},
    {"limit", required_argument, NULL, 'n'},
    {"min-share", required_argument, NULL, OPTION_MIN_SHARE},
    {"source-map", required_argument, NULL, OPTION_SOURCE_MAP},
    {"json", no_argument, NULL, OPTION_JSON},
    INPUT_OPTIONS,
    {0},
};

struct request {
    struct input input;
    struct report_options report;
    bool json;
    bool has_sort, has_limit, has_min_share;
};

static bool set_view(struct request *request, enum view view, const char *function,
                     struct error *error) {
    if (request->report.view != VIEW_FLAT)
        return error_set(error,
                         "choose one of --top-down, --bottom-up, --calls, --source and --by");
    if (function && !*function)
        return error_set(error, "the function's name is empty");
    request->report.view = view;
    request->report.function = function;
    return true;
}

static bool take_option(struct request *request, int option, const char *value,
                        struct error *error) {
    static const char *const groupings[] = {"thread", "process", "isolate", "tag", NULL};
    static const enum view group_views[] = {VIEW_THREADS, VIEW_PROCESSES, VIEW_ISOLATES, VIEW_TAGS};
    static const char *const rankings[] = {
        [RANK_BY_SELF] = "self", [RANK_BY_TOTAL] = "total", NULL};
    struct report_options *report = &request->report;
    int choice = 0;
    int64_t limit = 0;
    double percent = 0;
    switch (option) {
    case OPTION_TOP_DOWN:
        return set_view(request, VIEW_TOP_DOWN, NULL, error);
    case OPTION_BOTTOM_UP:
        return set_view(request, VIEW_BOTTOM_UP, NULL, error);
    case OPTION_CALLS:
        return set_view(request, VIEW_CALLS, value, error);
    case OPTION_SOURCE:
        return set_view(request, VIEW_SOURCE, value, error);
    case OPTION_BY:
        return parse_choice("--by", value, groupings, &choice, error) &&
               set_view(request, group_views[choice], NULL, error);
    case OPTION_SORT:
        request->has_sort = parse_choice("--sort", value, rankings, &choice, error);
        report->ranking = (enum ranking)choice;
        return request->has_sort;
    case 'n':
        request->has_limit = parse_integer("--limit", value, 0, INT32_MAX, &limit, error);
        report->limit = (size_t)limit;
        return request->has_limit;
    case OPTION_MIN_SHARE:
        request->has_min_share = parse_percent("--min-share", value, &percent, error);
        report->least_share = percent / 100;
        return request->has_min_share;
    case OPTION_SOURCE_MAP:
        return source_map_add(&report->source_maps, value, error);
    case OPTION_JSON:
        request->json = true;
        return true;
    default:
        return input_take_option(&request->input, option, value, error);
    }
}

// An option without effect would leave the reader believing that it had one.
static bool check_options_fit_view(const struct request *request, struct error *error) {
    enum view view = request->report.view;
    bool tree = view == VIEW_TOP_DOWN || view == VIEW_BOTTOM_UP;
    if (request->has_min_share && !tree)
        return error_set(error, "--min-share is for --top-down and --bottom-up");
    if (request->has_limit && (tree || view == VIEW_SOURCE))
        return error_set(error, "--limit is for lists%s", tree ? "; trees have --min-share" : "");
    if (view == VIEW_SOURCE && request->input.filter.metric == METRIC_ZONES)
        return error_set(error, "--source is for functions; to see a zone's, use --zone NAME "
                                "rather than --metric zones");
    if (request->has_sort && view != VIEW_FLAT)
        return error_set(error, "--sort is for the list of functions, not for other views");
    return true;
}

static bool parse_request(struct request *request, int argc, char **argv, struct error *error) {
    for (int option; (option = options_next(argc, argv, "n:", options, error)) != OPTIONS_END;)
        if (!take_option(request, option, optarg, error))
            return false;
    return check_options_fit_view(request, error) &&
           input_take_path(&request->input, argc, argv, error);
}

static int print_report(struct request *request) {
    struct input *input = &request->input;
    struct error error;
    input->keep_quiet = !request->json;
    input->sums_suffice = request->report.view == VIEW_FLAT && input->filter.metric == METRIC_CPU &&
                          !filter_narrows(&input->filter);
    if (!input_load(input, &error))
        return fail_on_input(&error);
    struct report report;
    bool ready = report_init(&report, &input->selection, &input->sums, &input->filter,
                             &request->report, &error);
    if (!ready) {
        print_message("%s: %s", input->path, error.message);
        report_print_candidates(&report, stderr);
    } else if (request->json) {
        report_print_json(&report, stdout);
    } else {
        report_print_text(&report, stdout);
    }
    report_deinit(&report);
    return ready ? 0 : STATUS_BAD_INPUT;
}

int report_command(int argc, char **argv) {
    struct request request = {.report = {.limit = 30, .least_share = 0.01}};
    struct error error;
    int status = parse_request(&request, argc, argv, &error)
                     ? print_report(&request)
                     : answer_usage("report", help, &error, STATUS_BAD_INPUT);
    array_deinit(&request.report.source_maps);
    input_deinit(&request.input);
    return status;
}
