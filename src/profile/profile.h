// The model: everything that a source said, held in memory for queries.
#pragma once

#include "base/array.h"
#include "base/id_map.h"
#include "base/intern.h"
#include "profile/event.h"

// Function 0 is "(root)".
enum { ROOT_FUNCTION = 0 };

struct frame {
    uint32_t function;
    uint32_t line;
    const char *file;
};

struct location {
    uint64_t address;
    uint32_t module;
    uint32_t first_frame, frame_count; // In `frames`, outermost first. There is at least one.
};

// A caller's index is below its callees'. Equal stacks are stored once.
struct stack {
    uint32_t caller, location;
};

// Read freely; change only through `sink`. Arrays from `modules` to `threads` are indexed by id and
// have a blank item 0. Strings are never null, and equal strings have equal pointers.
struct profile {
    struct sink sink;

    struct event_start start;
    struct event_end end; // Its time is never before the last sample's.
    bool complete;        // EVENT_END arrived.
    uint64_t lost_samples;

    ARRAY(struct event_module) modules;
    ARRAY(struct function) functions;
    ARRAY(struct location) locations;
    ARRAY(struct stack) stacks;
    ARRAY(struct event_process) processes;
    ARRAY(struct event_thread) threads;
    ARRAY(struct frame) frames;
    ARRAY(struct sample) samples; // In order of arrival. `stack` indexes `stacks`.
    ARRAY(struct event_note) notes;

    struct intern_table strings, function_keys;
    struct id_map stack_ids;
    ARRAY(uint32_t) stack_of_source_id;
};

struct profile *profile_create(void);
void profile_destroy(struct profile *profile);

// Takes a source's sample without keeping it, and returns it as `samples` would hold it.
struct sample profile_pass_sample(struct profile *profile, struct sample sample);

// Drops samples and stacks and keeps the rest. Only valid right after EVENT_STACK_RESET.
void profile_forget_stacks(struct profile *profile);

static inline const struct frame *location_frames(const struct profile *profile,
                                                  const struct location *location) {
    return &profile->frames.items[location->first_frame];
}

static inline const struct location *stack_location(const struct profile *profile, uint32_t stack) {
    return &profile->locations.items[profile->stacks.items[stack].location];
}

// The innermost frame of a stack other than 0.
static inline const struct frame *stack_leaf(const struct profile *profile, uint32_t stack) {
    const struct location *location = stack_location(profile, stack);
    return &location_frames(profile, location)[location->frame_count - 1];
}

// The part of a path after its last slash.
const char *path_basename(const char *path);
