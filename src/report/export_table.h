// Every format that a profile can be written in. It is in this layer because one is a report.
#pragma once

#include "formats/export.h"

struct export_format {
    const char *name;
    const char *extensions[4]; // Ends with null.
    bool binary;
    bool has_marks; // It is not empty for lack of samples.
    bool (*write)(struct export_job *job, struct error *error);
};

// Ends with a format whose name is null.
extern const struct export_format export_formats[];

// Both return null when there is none.
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_of_path(const char *path);

// Fails for what the format cannot show. A job must pass this before it is written.
bool export_check(const struct export_format *format, enum metric metric, enum view view,
                  struct error *error);

// The texts are as the command line takes them, or null. A null format goes by the extension of the
// job's name, and a null metric is "cpu".
struct export_request {
    const char *format, *metric, *thread;
    uint32_t isolate_site; // Unless 0, only that isolate is kept.
};

// Does a job that has only its stream and names yet, and flushes the stream, which needs no
// descriptor. A failed write leaves ferror(stream) set; any other failure is the request's fault,
// and has written nothing.
bool export_profile(const struct profile *profile, const struct export_request *request,
                    struct export_job *job, struct error *error);
