// Writes the selected samples of a profile in any format that we know.
#pragma once

#include <stdio.h>

#include "profile/call_tree.h"

// How a flame graph is laid out.
enum view { VIEW_MERGED, VIEW_TIME, VIEW_OWN };

// As --view takes them. Ends with null.
extern const char *const view_names[];

struct export_job {
    const struct selection *selection;
    const char *filters; // What narrowed the selection, for people; "" if nothing did.
    FILE *stream;        // Write errors may be left on it, for its owner to find with ferror.
    const char *name;    // The stream's, for messages.
    enum view view;
    const char *thread_option; // How the user chooses a thread. Null for "--thread".
    char remark[512];          // Set by a format that has something to tell the user.
};

struct export_format {
    const char *name;
    const char *extensions[4]; // Ends with null.
    bool binary;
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

bool cpuprofile_write(struct export_job *job, struct error *error);
bool folded_write(struct export_job *job, struct error *error);
bool hwk_export(struct export_job *job, struct error *error);
bool pprof_write(struct export_job *job, struct error *error);
bool svg_write(struct export_job *job, struct error *error);

// What the formats share.

struct time_range {
    int64_t from_ns, to_ns;
};

// The selection's window, within the recording.
struct time_range export_window(const struct selection *selection);

// The profile's warnings, after those for losses that bear on the selection. The items and the
// array are the caller's.
typedef ARRAY(char *) warning_list;
warning_list export_warnings(const struct selection *selection);
warning_list export_losses(const struct selection *selection);
void warning_list_deinit(warning_list *warnings);

// Adds a duration to a running total, and returns it in microseconds. Rounding the total rather
// than each part keeps the error of any run of parts below one microsecond.
int64_t advance_us(int64_t *total_ns, int64_t ns);
