// A sink that keeps the recent past of one process in bounded memory, and feeds running clips.
//
// It relies on EVENT_FLUSH to come regularly, and marks to be no more than one flush late. An
// isolate's site has the program's number for it as its line.
#pragma once

#include "profile/excerpt.h"

struct history_options {
    size_t samples;   // Marks and allocations get room in proportion.
    bool per_isolate; // Each isolate gets that many, and the threads outside isolates share a ring.
    bool (*thread_is_alive)(int32_t tid); // No event tells of a thread's end.
};

struct history *history_create(const struct history_options *options);
void history_destroy(struct history *history); // And its running clips.

// Locations without frames are given one FUNCTION_UNNAMED frame, and wait to be named.
struct sink *history_sink(struct history *history);

// For the clips that start from now on.
void history_set_period(struct history *history, int64_t period_ns);

// For the calls below, the history should have been given all that happened before.

// The clip belongs to the history until it is stopped. Nothing in it is ever overwritten.
struct clip *history_start_clip(struct history *history, int64_t time_ns, bool tree_only);
void history_stop_clip(struct history *history, struct clip *clip, int64_t time_ns);

// Takes in the samples that are still waiting for their marks. Call it before an excerpt.
void history_settle(struct history *history);

// What is left between the two instants. This changes nothing, and costs about a plain copy of the
// samples and definitions. The history must last until the excerpt is cut.
struct excerpt *history_excerpt(const struct history *history, int64_t from_ns, int64_t to_ns);
