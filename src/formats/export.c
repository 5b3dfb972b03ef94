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

static bool metric_named(const char *name, enum metric *metric, struct error *error) {
    for (*metric = METRIC_CPU; metric_names[*metric]; ++*metric)
        if (strcmp(metric_names[*metric], name) == 0)
            return true;
    return error_set(error, "there is no metric '%.200s'", name);
}

bool export_profile(const struct profile *profile, const char *format, const char *metric,
                    FILE *stream, const char *name, struct error *error) {
    return export_isolate(profile, 0, format, metric, stream, name, error);
}

bool export_isolate(const struct profile *profile, uint32_t isolate_site, const char *format,
                    const char *metric, FILE *stream, const char *name, struct error *error) {
    const struct export_format *chosen =
        format ? export_format_named(format) : export_format_of_path(name);
    if (!chosen)
        return format ? error_set(error, "there is no format '%.200s'", format)
                      : error_set(error, "'%.200s' does not tell the format", name);
    struct filter filter = {.isolate_site = isolate_site};
    if (metric && !metric_named(metric, &filter.metric, error))
        return false;
    struct selection selection = {0};
    struct export_job job = {
        .selection = &selection, .filters = "", .stream = stream, .name = name};
    bool written =
        selection_init(&selection, profile, &filter, error) && chosen->write(&job, error);
    if (written && (fflush(stream) != 0 || ferror(stream)))
        written = error_set_errno(error, "cannot write %s", name);
    selection_deinit(&selection);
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

warning_list export_warnings(const struct profile *profile) {
    warning_list warnings = {0};
    if (profile->lost_samples)
        array_push(&warnings, xasprintf("The recording lost %s sample%s, whose time counts as %s.",
                                        format_count(profile->lost_samples).text,
                                        plural(profile->lost_samples), MARKER_LOST));
    array_each (&profile->notes, note)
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
