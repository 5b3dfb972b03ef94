// Turns the blobs of wire/allocations.h into events, and says whose allocations went unseen.
#pragma once

#include "base/cursor.h"
#include "collect/name_list.h"
#include "collect/tracker.h"
#include "unwind/trail.h"
#include "wire/allocations.h"
#include "wire/marks.h"

struct marks_reader;
struct marks_stream;

// A zeroed one expects no hooks.
struct allocation_context {
    uint64_t interval; // Of `record --alloc`, or 0.
    uint64_t count;
    struct id_map frame_roles; // By module and address.
    bool any_hooks;
    struct name_list programs[HOOKS_STATE_COUNT], unhooked;
};

void allocation_context_deinit(struct allocation_context *context);

// A stream's last stack, at a dense interval. A zeroed one is empty.
struct allocation_history {
    uint8_t *bytes; // ALLOCATION_MAX_STACK of them, with the stack at their end.
    size_t size;
    uint64_t end; // Its address in the program.
    struct trail trail;
    uint64_t space_version; // That the trail was made with.
    ARRAY(uint32_t) stacks; // The ids for the trail's first steps...
    uint32_t reset_count;   // ...until the stack table is reset.
};

void allocation_history_deinit(struct allocation_history *history);

// For RECORD_ALLOCATION, RECORD_FREE and RECORD_HOOKS. False if the blob is damaged.
bool decode_allocation(struct marks_reader *reader, struct marks_stream *stream,
                       enum record_kind kind, struct cursor blob);

// For each process, once all its records have been read.
void allocation_check_process(struct allocation_context *context, const struct process *process);

// For the end of the recording. It checks the processes that remain.
void allocation_add_notes(struct allocation_context *context, struct tracker *tracker);
