// Which samples of a profile a query looks at.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum metric {
    METRIC_CPU,
    METRIC_WALL, // CPU time and waiting.
};

// A zeroed filter selects all CPU time.
struct filter {
    enum metric metric;
    const char *process; // A pid, or a name that may hold shell wildcards.
    const char *thread;  // A tid, or such a name.
    const char *focus;   // Keeps the stacks with a matching function.
    // Counted from the recording's start. A sample belongs to the window that holds its time.
    int64_t from_ns, to_ns;
    bool has_to;
};

struct selection {
    const struct profile *profile; // Must not change while the selection lives.
    enum metric metric;
    int64_t from_ns, to_ns; // Instants, both included.
    bool *threads, *stacks; // By id. A caller may narrow them further.
};

// Fails when a filter matches nothing, and then says what there is to choose from.
bool selection_init(struct selection *selection, const struct profile *profile,
                    const struct filter *filter, struct error *error);
void selection_deinit(struct selection *selection);

static inline bool selection_has(const struct selection *selection, const struct sample *sample) {
    return selection->threads[sample->thread] && selection->stacks[sample->stack] &&
           sample->time_ns >= selection->from_ns && sample->time_ns <= selection->to_ns &&
           (sample->kind != SAMPLE_WAIT || selection->metric == METRIC_WALL);
}
