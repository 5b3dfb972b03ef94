#include "collect/allocation_decode.h"

#include <math.h>

#include "collect/marks_reader.h"
#include "unwind/cpu.h"

enum { ROLE_SITE = 1, ROLE_ALLOCATOR };

void allocation_context_deinit(struct allocation_context *context) {
    id_map_deinit(&context->frame_roles);
}

void allocation_history_deinit(struct allocation_history *history) {
    free(history->bytes);
    trail_deinit(&history->trail);
    array_deinit(&history->stacks);
}

// These only pass a request on, so as sites they would merge all their callers.
static bool names_allocator(const char *symbol) {
    static const char *const names[] = {"malloc",           "calloc",       "realloc",
                                        "strdup",           "strndup",      "wcsdup",
                                        "rust_alloc",       "rdl_alloc",    "rust_alloc_zeroed",
                                        "rdl_alloc_zeroed", "rust_realloc", "rdl_realloc"};
    if (strncmp(symbol, "_Znwm", 5) == 0 || strncmp(symbol, "_Znam", 5) == 0)
        return true;
    symbol += strspn(symbol, "_");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(symbol, names[i]) == 0)
            return true;
    return false;
}

static bool is_allocator(struct marks_context *context, struct unwound_frame frame) {
    if (!frame.module || frame.address > UINT32_MAX)
        return false;
    struct id_map *roles = &context->allocations.frame_roles;
    uint64_t key = id_pair(frame.module, (uint32_t)frame.address);
    uint32_t role = id_map_get(roles, key);
    if (!role) {
        struct cached_module *entry = module_cache_get(&context->tracker->modules, frame.module);
        const char *symbol = module_symbol_name(entry->module, frame.address);
        role =
            entry->is_runtime || (symbol && names_allocator(symbol)) ? ROLE_ALLOCATOR : ROLE_SITE;
        id_map_put(roles, key, role);
    }
    return role == ROLE_ALLOCATOR;
}

static struct unwound_frame frame_of_call(struct process *process, uint64_t return_address) {
    struct code_region region;
    if (!process->code_map.find(&process->code_map, return_address - 1, true, &region) ||
        !(region.module || region.is_function))
        return (struct unwound_frame){0, 0};
    return (struct unwound_frame){return_address - 1 - region.bias, region.module};
}

static bool is_same_frame(struct unwound_frame left, struct unwound_frame right) {
    return left.module == right.module && left.address == right.address;
}

static struct registers expand_registers(const struct call_registers *call) {
    _Static_assert(COUNT_OF(call->preserved) == PRESERVED_COUNT, "the wire has them all");
    struct registers registers = {0};
    register_set(&registers, REGISTER_SP, call->sp);
    register_set(&registers, REGISTER_PC, call->pc);
    for (int i = 0; i < PRESERVED_COUNT; i++)
        register_set(&registers, preserved_registers[i], call->preserved[i]);
    return registers;
}

static uint32_t unwind_whole(struct marks_reader *reader, const struct wire_allocation *allocation,
                             const struct stack_memory *memory, int64_t time_ns) {
    struct tracker *tracker = reader->context->tracker;
    struct registers registers = expand_registers(&allocation->registers);
    enum unwind_end end = process_unwind_at(reader->process, time_ns, &registers, memory);

    frame_list *frames = &tracker->frames;
    struct unwound_frame caller = frame_of_call(reader->process, allocation->caller);
    size_t first = 0;
    while (first < frames->count && !is_same_frame(frames->items[first], caller))
        first++;
    if (first == frames->count) { // The site is known even where the stack is not.
        frames->items[--first] = caller;
        end = UNWIND_COPY_ENDED;
    }
    while (!allocation->class_name && first + 1 < frames->count &&
           is_allocator(reader->context, frames->items[first]))
        first++;
    frames->count -= first;
    memmove(frames->items, frames->items + first, frames->count * sizeof *frames->items);
    return tracker_stack(tracker, end);
}

static bool is_runtime(struct tracker *tracker, struct unwound_frame frame) {
    return module_cache_get(&tracker->modules, frame.module)->is_runtime;
}

// The id for the first `depth` steps of the trail.
static uint32_t stack_of_trail(struct tracker *tracker, struct allocation_history *history,
                               size_t depth) {
    if (history->reset_count != tracker->stacks.reset_count)
        history->stacks.count = 0;
    history->reset_count = tracker->stacks.reset_count;
    while (history->stacks.count < depth) {
        struct unwound_frame frame = history->trail.steps.items[history->stacks.count].frame;
        uint32_t stack = history->stacks.count ? array_last(&history->stacks)
                         : history->trail.end == UNWIND_ROOT
                             ? 0
                             : stack_table_mark(&tracker->stacks, 0, MARK_TRUNCATED);
        if (!is_runtime(tracker, frame))
            stack = stack_table_add(&tracker->stacks, stack,
                                    &(frame_list){.items = &frame, .count = 1}, tracker->unwound);
        array_push(&history->stacks, stack);
    }
    return history->stacks.items[depth - 1];
}

// Gives what `unwind_whole` would, or 0 where it takes that to know.
static uint32_t unwind_changes(struct marks_reader *reader, struct allocation_history *history,
                               const struct wire_allocation *allocation,
                               const struct stack_memory *memory, int64_t time_ns) {
    struct process *process = reader->process;
    struct trail *trail = &history->trail;
    bool may_join = allocation->repeated && history->space_version == process->space.version;
    history->space_version = process->space.version;
    process->tracker->unwound = (struct code_moment){&process->code, time_ns};
    struct registers registers = expand_registers(&allocation->registers);
    if (!trail_follow(trail, &registers, memory, &process->code_map,
                      may_join ? history->end - allocation->repeated : UINT64_MAX))
        return 0;
    if (history->stacks.count > trail->kept)
        history->stacks.count = trail->kept;

    struct unwound_frame caller = frame_of_call(process, allocation->caller);
    size_t depth = trail->steps.count;
    while (depth && !is_same_frame(trail->steps.items[depth - 1].frame, caller))
        depth--;
    while (!allocation->class_name && depth > 1 &&
           is_allocator(reader->context, trail->steps.items[depth - 1].frame))
        depth--;
    if (!depth || is_runtime(process->tracker, trail->steps.items[depth - 1].frame))
        return 0;
    return stack_of_trail(process->tracker, history, depth);
}

// Adds the bytes that were left out. False if they never came.
static bool complete_stack(struct allocation_history *history,
                           const struct wire_allocation *allocation, struct stack_copy *stack) {
    if (!allocation_is_dense(allocation))
        return !allocation->repeated;
    size_t size = stack->size + allocation->repeated;
    if (allocation->repeated > history->size || size > ALLOCATION_MAX_STACK ||
        (allocation->repeated && stack->start + size != history->end))
        return false;
    if (!history->bytes)
        history->bytes = xmalloc(ALLOCATION_MAX_STACK);
    stack->bytes = memcpy(history->bytes + ALLOCATION_MAX_STACK - size, stack->bytes, stack->size);
    stack->size = history->size = size;
    history->end = stack->start + size;
    return true;
}

static bool is_serial(uint64_t serial) {
    return serial && serial >> ALLOCATION_SERIAL_BITS == 0;
}

static uint64_t block_id(const struct marks_reader *reader, uint64_t serial) {
    return (uint64_t)(reader->number - 1) << ALLOCATION_SERIAL_BITS | serial;
}

static uint32_t find_thread(struct marks_reader *reader, const struct marks_stream *stream,
                            pid_t tid) {
    if (!reader->process)
        return 0;
    if (!tid)
        return stream->thread;
    const struct thread *thread =
        process_thread_by_inner_tid(reader->process, reader->inner_pid, tid);
    return thread ? thread->id : 0;
}

// How many blocks a sampled one stands for.
static double blocks_per_sample(uint64_t size, uint64_t interval) {
    return interval == 1 ? 1 : -1 / expm1(-(double)(size + !size) / (double)interval);
}

static bool take_allocation(struct marks_reader *reader, struct marks_stream *stream,
                            struct cursor blob) {
    struct sink *sink = reader->context->tracker->sink;
    struct wire_allocation allocation;
    if (!cursor_copy(&blob, &allocation, sizeof allocation) || !is_serial(allocation.serial) ||
        allocation.interval - 1 >= MOST_ALLOCATION_INTERVAL)
        return false;
    struct allocation_history *history = &stream->allocations;
    struct stack_memory memory = {{{allocation.registers.sp, blob.at, cursor_left(&blob)}}};
    if (!complete_stack(history, &allocation, &memory.copies[0]))
        return false;
    // A program may pass any number as a class or a size.
    const struct event_site *site =
        allocation.class_name ? marks_reader_site(reader, allocation.class_name) : NULL;
    uint32_t class_site = site && site->kind == SITE_CLASS ? site->id : 0;
    uint32_t thread = find_thread(reader, stream, allocation.tid);
    if (!thread || (allocation.class_name && !class_site) || allocation.size >> 48) {
        history->trail.steps.count = 0; // It is not of these bytes.
        sink_emit(sink, EVENT_MARK_LOSS, .mark_loss = {.allocations = 1});
        return true;
    }
    uint32_t stack = allocation_is_dense(&allocation)
                         ? unwind_changes(reader, history, &allocation, &memory, stream->time_ns)
                         : 0;
    if (!stack)
        stack = unwind_whole(reader, &allocation, &memory, stream->time_ns);
    double count = blocks_per_sample(allocation.size, allocation.interval);
    sink_emit(sink, EVENT_ALLOCATION,
              .allocation = {stream->time_ns, block_id(reader, allocation.serial), allocation.size,
                             count * (double)allocation.size, count, thread, stack, class_site});
    reader->context->allocations.count++;
    return true;
}

static bool take_hooks(struct marks_reader *reader, struct cursor blob) {
    struct allocation_context *context = &reader->context->allocations;
    uint32_t state = cursor_u32(&blob);
    if (blob.failed || state >= HOOKS_STATE_COUNT)
        return false;
    if (!reader->process)
        return true;
    context->any_hooks = reader->process->has_allocation_hooks = true;
    name_list_add(&context->programs[state], reader->process->name);
    return true;
}

bool decode_allocation(struct marks_reader *reader, struct marks_stream *stream,
                       enum record_kind kind, struct cursor blob) {
    reader->has_allocations = true;
    if (kind == RECORD_ALLOCATION)
        return take_allocation(reader, stream, blob);
    if (kind == RECORD_HOOKS)
        return take_hooks(reader, blob);
    uint64_t serial = cursor_u64(&blob);
    if (is_serial(serial))
        sink_emit(reader->context->tracker->sink, EVENT_FREE,
                  .freed = {stream->time_ns, block_id(reader, serial)});
    return is_serial(serial);
}
