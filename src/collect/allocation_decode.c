#include "collect/allocation_decode.h"

#include <math.h>

#include "collect/marks_reader.h"
#include "unwind/cpu.h"

enum { ROLE_SITE = 1, ROLE_ALLOCATOR };

void allocation_context_deinit(struct allocation_context *context) {
    id_map_deinit(&context->frame_roles);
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

static uint32_t find_stack(struct marks_reader *reader, const struct wire_allocation *allocation,
                           struct cursor bytes, int64_t time_ns) {
    struct tracker *tracker = reader->context->tracker;
    struct registers registers = {.known = PRESERVED_MASK | 1u << REGISTER_SP | 1u << REGISTER_PC};
    memcpy(registers.values, allocation->registers, sizeof registers.values);
    struct stack_memory memory = {{{registers.values[REGISTER_SP], bytes.at, cursor_left(&bytes)}}};
    enum unwind_end end = process_unwind_at(reader->process, time_ns, &registers, &memory);

    frame_list *frames = &tracker->frames;
    struct unwound_frame caller = frame_of_call(reader->process, allocation->caller);
    size_t first = 0;
    while (first < frames->count && (frames->items[first].module != caller.module ||
                                     frames->items[first].address != caller.address))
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

static bool take_allocation(struct marks_reader *reader, const struct marks_stream *stream,
                            struct cursor blob) {
    struct sink *sink = reader->context->tracker->sink;
    struct wire_allocation allocation;
    if (!cursor_copy(&blob, &allocation, sizeof allocation) || !is_serial(allocation.serial) ||
        allocation.interval - 1 >= MOST_ALLOCATION_INTERVAL)
        return false;
    // A program may pass any number as a class or a size.
    const struct event_site *site =
        allocation.class_name ? marks_reader_site(reader, allocation.class_name) : NULL;
    uint32_t class_site = site && site->kind == SITE_CLASS ? site->id : 0;
    uint32_t thread = find_thread(reader, stream, allocation.tid);
    if (!thread || (allocation.class_name && !class_site) || allocation.size >> 48) {
        sink_emit(sink, EVENT_MARK_LOSS, .mark_loss = {.allocations = 1});
        return true;
    }
    uint32_t stack = find_stack(reader, &allocation, blob, stream->time_ns);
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

bool decode_allocation(struct marks_reader *reader, const struct marks_stream *stream,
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
