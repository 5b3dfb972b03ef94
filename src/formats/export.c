#include "formats/export.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

const struct export_format export_formats[] = {
    {"svg", {".svg"}, false, svg_write},
    {"folded", {".folded", ".collapsed"}, false, folded_write},
    {"pprof", {".pprof", ".pb.gz", ".pprof.gz"}, true, pprof_write},
    {"cpuprofile", {".cpuprofile"}, false, cpuprofile_write},
    {"hwk", {".hwk"}, true, hwk_export},
    {0},
};

const char *const view_names[] = {
    [VIEW_MERGED] = "merged", [VIEW_TIME] = "time", [VIEW_OWN] = "own", NULL};

const struct export_format *export_format_named(const char *name) {
    for (const struct export_format *format = export_formats; format->name; format++)
        if (strcmp(format->name, name) == 0)
            return format;
    return NULL;
}

static bool has_extension(const char *path, const char *extension) {
    size_t length = strlen(path), wanted = strlen(extension);
    return length >= wanted && strcasecmp(path + length - wanted, extension) == 0;
}

const struct export_format *export_format_of_path(const char *path) {
    for (const struct export_format *format = export_formats; format->name; format++)
        for (const char *const *extension = format->extensions; *extension; extension++)
            if (has_extension(path, *extension))
                return format;
    return NULL;
}

bool export_check(const struct export_format *format, enum metric metric, enum view view,
                  struct error *error) {
    if (format->write == cpuprofile_write && metric_is_derived(metric))
        return error_set(error, "cpuprofile holds sampled time, not %s; use svg, folded or pprof",
                         metric_noun(metric));
    if (view != VIEW_MERGED && format->write != svg_write)
        return error_set(error, "--view is for svg, not for %s", format->name);
    return view != VIEW_TIME || metric == METRIC_ZONES ||
           error_set(error, "--view time shows zones; add --metric zones");
}

static bool metric_named(const char *name, enum metric *metric, struct error *error) {
    for (*metric = METRIC_CPU; metric_names[*metric]; ++*metric)
        if (strcmp(metric_names[*metric], name) == 0)
            return true;
    return error_set(error, "there is no metric '%.200s'", name);
}

bool export_profile(const struct profile *profile, const struct export_request *request,
                    struct export_job *job, struct error *error) {
    const char *format = request->format, *metric = request->metric, *name = job->name;
    const struct export_format *chosen =
        format ? export_format_named(format) : export_format_of_path(name);
    if (!chosen)
        return format ? error_set(error, "there is no format '%.200s'", format)
                      : error_set(error, "'%.200s' does not tell the format", name);
    struct filter filter = {.thread = request->thread, .isolate_site = request->isolate_site};
    if ((metric && !metric_named(metric, &filter.metric, error)) ||
        !export_check(chosen, filter.metric, VIEW_MERGED, error))
        return false;
    struct selection selection = {0};
    AUTO_FREE char *filters = request->thread ? xasprintf("thread %s", request->thread) : NULL;
    job->selection = &selection;
    job->filters = filters ? filters : "";
    bool written = selection_init(&selection, profile, &filter, error) && chosen->write(job, error);
    if (written && (fflush(job->stream) != 0 || ferror(job->stream)))
        written = error_set_errno(error, "cannot write %s", name);
    selection_deinit(&selection);
    job->selection = NULL;
    job->filters = NULL;
    return written;
}

struct time_range export_window(const struct selection *selection) {
    struct time_range window = {selection->profile->start.time_ns, selection->profile->end.time_ns};
    if (selection->from_ns > window.from_ns)
        window.from_ns = selection->from_ns;
    if (selection->to_ns < window.to_ns)
        window.to_ns = selection->to_ns;
    if (window.to_ns < window.from_ns)
        window.to_ns = window.from_ns;
    return window;
}

static void add_loss(warning_list *warnings, uint64_t count, const char *noun, const char *effect) {
    if (count)
        array_push(warnings, xasprintf("The recording lost %s %s%s, %s.", format_count(count).text,
                                       noun, plural(count), effect));
}

warning_list export_losses(const struct selection *selection) {
    enum metric metric = selection->metric;
    const struct selection *recorded = selection_recorded(selection);
    const struct event_mark_loss *loss = &recorded->profile->mark_loss;
    warning_list warnings = {0};
    if (!metric_is_derived(metric))
        add_loss(&warnings, recorded->profile->lost_samples, "sample",
                 "whose time counts as " MARKER_LOST);
    if (metric == METRIC_ZONES || recorded->zones)
        add_loss(&warnings, loss->zones, "zone", "so the times of zones are too low");
    if (metric_unit(metric) != UNIT_NS) {
        add_loss(&warnings, loss->allocations, "sampled allocation", "so the figures are too low");
        add_loss(&warnings, loss->frees, "free", "so live figures are approximate");
    }
    return warnings;
}

warning_list export_warnings(const struct selection *selection) {
    warning_list warnings = export_losses(selection);
    array_each (&selection->profile->notes, note)
        if (note->level == NOTE_WARNING)
            array_push(&warnings, xstrdup(note->text));
    return warnings;
}

void warning_list_deinit(warning_list *warnings) {
    array_each (warnings, warning)
        free(*warning);
    array_deinit(warnings);
}

int64_t advance_us(int64_t *total_ns, int64_t ns) {
    int64_t before_us = ns_to_us(*total_ns);
    *total_ns += ns;
    return ns_to_us(*total_ns) - before_us;
}
