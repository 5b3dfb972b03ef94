#include "collect/marks_source.h"

#include <sys/mman.h>

#include "base/clock.h"

static void add_reader(struct marks_source *source, struct marks_view view, uint8_t bit,
                       struct process *process, pid_t inner_pid) {
    struct marks_reader *reader = xmalloc(sizeof *reader);
    marks_reader_init(reader, &source->context, view, bit, process, inner_pid);
    array_push(&source->readers, reader);
}

void marks_source_add_own(struct marks_source *source, struct marks_view view,
                          struct process *process) {
    cycle_clock_update(&source->context.clock);
    add_reader(source, view, CHUNK_EMBEDDER, process, process->pid);
}

static void remove_reader(struct marks_source *source, size_t index) {
    struct marks_reader *reader = source->readers.items[index];
    bool shared = reader->bit == CHUNK_RECORDER;
    if (shared)
        marks_reader_leave(reader);
    marks_reader_deinit(reader);
    if (shared)
        munmap(reader->view.memory, marks_size(reader->view.chunk_count));
    free(reader);
    source->readers.items[index] = source->readers.items[--source->readers.count];
}

static void finish_readers(struct marks_source *source, const struct process *process,
                           int64_t end_ns) {
    for (size_t i = source->readers.count; i-- > 0;) {
        struct marks_reader *reader = source->readers.items[i];
        if (process && reader->process != process)
            continue;
        marks_reader_finish(reader, end_ns ? end_ns : reader->process->latest_ns);
        remove_reader(source, i);
    }
}

static void admit(struct marks_source *source, const struct arrival *arrival) {
    struct tracker *tracker = source->context.tracker;
    size_t chunks = (arrival->size - marks_size(0)) / MARKS_CHUNK_SIZE;
    if (arrival->size < marks_size(MARKS_MIN_CHUNKS) ||
        arrival->size != marks_size((uint32_t)chunks)) {
        munmap(arrival->memory, arrival->size);
        return;
    }
    struct process *process = tracker_find_process(tracker, arrival->pid);
    if (!process)
        process = tracker_add_process(tracker, arrival->pid, arrival->hello.name, NULL);
    finish_readers(source, process, 0); // The engine has missed an exec.
    add_reader(source, (struct marks_view){arrival->memory, (uint32_t)chunks}, CHUNK_RECORDER,
               process, arrival->hello.pid);
}

// Admits those that called by `until_ns`: all, or only the given process.
static void admit_waiting(struct marks_source *source, const struct process *process,
                          int64_t until_ns) {
    for (struct arrival arrival;
         listener_next(&source->listener, marks_size(MARKS_MAX_CHUNKS), &arrival);) {
        if (arrival.hello.time_ns > now_ns()) // In a time namespace.
            arrival.hello.time_ns = now_ns();
        array_push(&source->waiting, arrival);
    }
    size_t kept = 0;
    array_each (&source->waiting, arrival) {
        if (arrival->hello.time_ns <= until_ns && (!process || arrival->pid == process->pid))
            admit(source, arrival);
        else
            source->waiting.items[kept++] = *arrival;
    }
    source->waiting.count = kept;
}

static void before_process_ends(void *argument, struct process *process, int64_t time_ns) {
    struct marks_source *source = argument;
    admit_waiting(source, process, time_ns);
    cycle_clock_update(&source->context.clock);
    finish_readers(source, process, 0);
}

void marks_source_drain_code(struct marks_source *source) {
    if (source->readers.count)
        cycle_clock_update(&source->context.clock);
    array_each (&source->readers, reader)
        marks_reader_drain_code(*reader);
}

void marks_source_drain(struct marks_source *source) {
    int64_t until_ns = source->context.tracker->now_ns;
    size_t known = source->readers.count;
    admit_waiting(source, NULL, until_ns);
    if (source->readers.count > known)
        cycle_clock_update(&source->context.clock);
    array_each (&source->readers, reader)
        marks_reader_drain(*reader, until_ns, false);
}

void marks_source_finish(struct marks_source *source, bool program_ended) {
    admit_waiting(source, NULL, INT64_MAX);
    listener_deinit(&source->listener);
    cycle_clock_update(&source->context.clock);
    array_each (&source->readers, reader)
        if ((*reader)->bit == CHUNK_RECORDER)
            marks_reader_leave(*reader);
    finish_readers(source, NULL, program_ended ? 0 : source->context.tracker->now_ns);
}

bool marks_source_listen(struct marks_source *source, struct error *error) {
    return listener_init(&source->listener, error);
}

struct marks_source *marks_source_create(struct tracker *tracker) {
    struct marks_source *source = xcalloc(1, sizeof *source);
    source->listener.socket = -1;
    marks_context_init(&source->context, tracker);
    tracker->before_process_ends = before_process_ends;
    tracker->process_watcher = source;
    return source;
}

void marks_source_destroy(struct marks_source *source) {
    if (!source)
        return;
    source->context.tracker->before_process_ends = NULL;
    while (source->readers.count)
        remove_reader(source, 0);
    array_each (&source->waiting, arrival)
        munmap(arrival->memory, arrival->size);
    array_deinit(&source->waiting);
    array_deinit(&source->readers);
    listener_deinit(&source->listener);
    marks_context_deinit(&source->context);
    free(source);
}
