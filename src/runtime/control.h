// What the embedding library may ask of the process's runtime. That is its own copy, unless another
// came first, as under `hotwick record`.
#pragma once

#include "wire/marks.h"
#include "wire/ring.h"

struct blob_part {
    const void *bytes;
    size_t size;
};

struct runtime_control {
    // Starts the embedded reader. `clock` counts only if nothing else reads. False if there is one
    // already, or no memory. The reader leaves by `close_reader`; the memory stays.
    bool (*open_reader)(uint32_t clock, struct marks_view *view);
    void (*close_reader)(void);

    // The rest works whether or not anything reads, on any thread.

    // Equal tags and classes get one name, and each isolate its own. 0 without memory.
    uint32_t (*define)(enum name_kind kind, const char *text);
    // Returns the name that the calling thread had.
    uint32_t (*set_context)(unsigned which, uint32_t name);
    // RECORD_ISOLATE_CREATED or RECORD_ISOLATE_DESTROYED.
    void (*put_isolate)(enum record_kind kind, uint32_t name);
    // RECORD_CODE or RECORD_CODE_RETIRED, in one part or two. False if it was lost.
    bool (*put_code)(enum record_kind kind, const struct blob_part *parts, size_t count);

    // The mean bytes between samples of `allocated`; 0 stops them. That of `record --alloc` wins.
    // Calls must not overlap.
    void (*set_allocation_interval)(uint64_t interval);
    // `caller` is the return address of the function that the program called.
    void (*allocated)(uint32_t class_name, const void *block, size_t size, const void *caller);
    void (*moved)(const void *block, const void *new_block);
    void (*freed)(const void *block);
};

// Links every module that has marks to this copy of the runtime, unless they have another. Returns
// the control of whichever they use, or null if that one is from another version of Hotwick.
const struct runtime_control *runtime_control(void);

// The sampler of the embedded signal engine. It is always this copy's own, and one thread makes all
// the calls.

// Makes the ring that samples go to. False without memory, or if it is running already.
bool timers_start(int64_t interval_ns, struct ring *ring);
// Unmaps the ring. The signal handler stays for good.
void timers_stop(void);
// For the child of a fork, which has no timers.
void timers_after_fork(void);

// The timers' signal, or 0 if none is free. If the program has `displaced` the handler, this stops
// all timers and looks for another signal.
int timers_signal(bool *displaced);

// Gives a thread a timer, which stops by itself if the stack runs low. Returns a slot, or -1.
int timers_add(int tid, uintptr_t stack_low, uintptr_t stack_top);
void timers_remove(int slot);
