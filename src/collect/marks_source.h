// The marks of all the processes of a recording.
#pragma once

#include "collect/listener.h"
#include "collect/marks_reader.h"

struct marks_source {
    struct marks_context context;
    struct listener listener;
    ARRAY(struct arrival) waiting; // For the engine to catch up with their process.
    ARRAY(struct marks_reader *) readers;
};

// The source watches the tracker's processes come and go. Destroy it before the tracker.
struct marks_source *marks_source_create(struct tracker *tracker);
void marks_source_destroy(struct marks_source *source);

// Lets other processes call.
bool marks_source_listen(struct marks_source *source, struct error *error);

// Reads this process's own memory, which is borrowed.
void marks_source_add_own(struct marks_source *source, struct marks_view view,
                          struct process *process);

// The two halves of a round: before and after the engine's.
void marks_source_drain_code(struct marks_source *source);
void marks_source_drain(struct marks_source *source);

// Zones that are still open end now, or with their process if the program has ended.
void marks_source_finish(struct marks_source *source, bool program_ended);
