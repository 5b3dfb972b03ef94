#include "runtime/alloc/last_stack.h"

#include "runtime/alloc/scratch.h"

// What the readers of a slot have too.
struct last_stack {
    char bytes[ALLOCATION_MAX_STACK]; // The stack is at their end.
    size_t size;
    uintptr_t end;       // Its address in the program.
    uint64_t generation; // Another one may have other readers.
};

static struct last_stack *last_stacks[MARKS_MAX_THREADS];

typedef uint64_t two_words __attribute__((vector_size(16), aligned(1), may_alias));

// How many bytes before each end are the same, in whole steps.
static size_t common_ending(const char *left_end, const char *right_end, size_t most) {
    enum { STEP = 4 * sizeof(two_words) };
    size_t same = 0;
    for (; same + STEP <= most; same += STEP) {
        const two_words *left = (const two_words *)(left_end - same - STEP),
                        *right = (const two_words *)(right_end - same - STEP);
        two_words change = (left[0] ^ right[0]) | (left[1] ^ right[1]) | (left[2] ^ right[2]) |
                           (left[3] ^ right[3]);
        if (change[0] | change[1])
            break;
    }
    return same;
}

// Sends from the copy, since another thread may write to the stack meanwhile.
static struct blob_part take_changes(struct last_stack *last, struct blob_part stack,
                                     uintptr_t end) {
    char *kept_end = last->bytes + sizeof last->bytes;
    size_t comparable = last->end != end ? 0 : last->size < stack.size ? last->size : stack.size;
    size_t changed =
        stack.size - common_ending(kept_end, (const char *)stack.bytes + stack.size, comparable);
    last->size = 0; // Until the record is whole. A signal handler may jump away before that.
    cpu_copy(kept_end - stack.size, stack.bytes, changed);
    last->end = end;
    return (struct blob_part){kept_end - stack.size, changed};
}

bool write_changed_stack(struct marking_thread *thread, struct wire_allocation *allocation,
                         struct blob_part stack, enum urgency urgency) {
    struct blob_part parts[] = {{allocation, sizeof *allocation}, stack};
    if (!last_stacks[thread->slot])
        last_stacks[thread->slot] = scratch_map(sizeof(struct last_stack));
    struct last_stack *last = last_stacks[thread->slot];
    if (!last)
        return write_blob(thread, RECORD_ALLOCATION, parts, 2, urgency);

    if (last->generation != thread->generation)
        last->size = 0;
    last->generation = thread->generation;
    parts[1] = take_changes(last, stack, allocation->registers.sp + stack.size);
    allocation->repeated = stack.size - parts[1].size;
    bool kept = write_blob(thread, RECORD_ALLOCATION, parts, 2, urgency);
    last->size = kept ? stack.size : 0;
    return kept;
}
