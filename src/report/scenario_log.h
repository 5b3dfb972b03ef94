// What a scenario's report needs and a recording does not hold. A zeroed log is empty.
//
// For a program that is reached by a URI, service/remote.h fills all of it. For a native one, the
// caller adds the windows, and the rest stays empty.
#pragma once

#include "base/intern.h"
#include "base/json_value.h"
#include "profile/event.h"

// One measured repeat. Instants are on the recording's clock, and both are included.
struct scenario_window {
    int64_t from_ns, to_ns;
};

struct logged_isolate {
    const char *id, *name;
    uint32_t site;     // In the recording, or 0 if it is not there.
    int64_t period_ns; // As its replies state it.
    const char *error; // Why samples are missing, or null.
    bool in_window;    // It lived during a window.
};

struct class_amount {
    int64_t bytes, instances;
};

struct logged_class {
    const char *name;
    struct class_amount snapshot; // After the last window: what the VM calls accumulated.
    struct class_amount change;   // The sum over the windows.
    struct class_amount before;   // The open window.
    size_t place;                 // In the last reply, from 1; or 0.
};

// The allocation profiles of the UI isolate.
struct logged_heap {
    ARRAY(struct logged_class) classes;
    struct intern_table class_ids;
    struct json_value *usage; // The last reply's `memoryUsage`.
    const char *isolate;
    const char *error;        // Why there is no snapshot after the last window, or null.
    const char *change_error; // The same for any other snapshot.
};

struct scenario_log {
    ARRAY(struct scenario_window) windows; // In order, and apart.

    bool is_vm_service;
    bool is_dart;                          // The service is not one of our own.
    ARRAY(struct logged_isolate) isolates; // In the order of the VM's list, then of birth.
    ARRAY(struct logged_isolate) failures; // Of DevTools targets: only `name` and `error`.
    struct logged_heap heap;
    uint32_t readings; // How often samples were fetched inside a window.

    struct intern_table strings, label_keys;
    ARRAY(const char *) labels; // By id in `label_keys`.
};

void scenario_log_deinit(struct scenario_log *log);

// Takes an AllocationProfile from before or after a window, or null and the reason.
void scenario_log_heap(struct scenario_log *log, const struct json_value *profile,
                       const char *error, bool is_after);

// The report names a Dart function by its direct owner and its script's URI, unlike the recording.
// `definition` is the VM's reference to the function.
void scenario_log_label(struct scenario_log *log, const struct function *function,
                        const struct json_value *definition);
// Null for a function that was not logged.
const char *scenario_find_label(struct scenario_log *log, const struct function *function);
