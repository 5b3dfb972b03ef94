#include "profile/history.h"

#include <string.h>

#include "profile/history_thread.h"
#include "profile/times.h"

enum { MARKS_PER_SAMPLE = 4, FEWEST_MARKS = 1 << 16, NEW_THREADS_PER_SWEEP = 64 };
enum { NEW_PROCESSES_PER_SWEEP = 256, LEAST_GROWTH = 256 };

#define ISOLATE_GONE UINT32_MAX

// Once an array has `room` items, `next` is its oldest.
struct overwriting {
    size_t next, room;
    int64_t until_ns; // Of the latest item that is gone, or 0.
};

struct sample_ring {
    placed_samples samples;
    struct overwriting lost;
};

struct live_isolate {
    uint32_t site, process;
    int64_t start_ns;
};

struct history {
    struct sink sink;
    struct history_options options;
    struct profile *definitions; // Has no threads, and no stack that nothing needs for long.
    ARRAY(struct clip *) clips;
    int64_t latest_ns, latest_at_flush_ns, keep_from_ns;

    ARRAY(struct history_thread *) threads;
    struct id_map thread_slots;
    size_t threads_after_sweep;
    struct id_map process_of_pid;   // The latest.
    ARRAY(uint32_t) kept_processes; // The source's ids, rising, of those that outlived a sweep.
    uint32_t forgotten_processes;

    ARRAY(struct live_isolate) isolates;
    ARRAY(uint32_t) isolate_slots; // By site: one more than its index, ISOLATE_GONE, or 0.

    ARRAY(struct sample_ring) rings; // The first takes all that has no other.
    struct id_map ring_of_isolate;
    ARRAY(uint32_t) orphans; // Rings of destroyed isolates, oldest first.

    struct mark_chunk *oldest_marks, *newest_marks;
    size_t mark_bytes;
    int64_t marks_lost_until_ns;

    ARRAY(struct timed_event) others;
    struct overwriting others_lost;

    ARRAY(int64_t) isolate_lost_until_ns; // By site: the latest thing of its own that is gone.
};

static int64_t later(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// Returns the index of the item to overwrite in a full array.
static size_t overwrite(struct overwriting *lost, size_t count, int64_t oldest_ns) {
    size_t index = lost->next;
    lost->next = (index + 1) % count;
    lost->until_ns = later(lost->until_ns, oldest_ns);
    return index;
}

// Whether an array may grow. A full one gets more room while its oldest item is still wanted.
static bool make_room(const struct history *history, struct overwriting *lost, void *items,
                      size_t count, size_t item_size, int64_t oldest_ns) {
    if (count < lost->room)
        return true;
    if (count >= history->options.samples || oldest_ns < history->keep_from_ns)
        return false;
    if (lost->next) {
        size_t newer = lost->next * item_size, older = count * item_size - newer;
        AUTO_FREE char *copy = xmemdup(items, newer);
        memmove(items, (char *)items + newer, older);
        memcpy((char *)items + older, copy, newer);
        lost->next = 0;
    }
    lost->room = count + count / 4 + LEAST_GROWTH;
    if (lost->room > history->options.samples)
        lost->room = history->options.samples;
    return true;
}

static void note_loss(struct history *history, uint32_t isolate, int64_t time_ns) {
    array_extend(&history->isolate_lost_until_ns, (size_t)isolate + 1);
    int64_t *until_ns = &history->isolate_lost_until_ns.items[isolate];
    *until_ns = later(*until_ns, time_ns);
}

// Processes and isolates

static struct event_process process_of(const struct history *history, uint32_t id) {
    const struct profile *definitions = history->definitions;
    return definitions->processes.items[id < definitions->processes.count ? id : 0];
}

static int compare_ids(const void *left, const void *right) {
    return compare_ascending(*(const uint32_t *)left, *(const uint32_t *)right);
}

// From the source's id to ours, which is 0 for a forgotten one.
static uint32_t own_process(const struct history *history, uint32_t id) {
    const uint32_t *kept = history->kept_processes.items;
    size_t count = history->kept_processes.count;
    if (!count || id > count + history->forgotten_processes)
        return id - history->forgotten_processes;
    const uint32_t *found = bsearch(&id, kept, count, sizeof *kept, compare_ids);
    return found ? (uint32_t)(found - kept) + 1 : 0;
}

static void define_process(struct history *history, struct event_process process) {
    if (process.id >= history->definitions->processes.count)
        id_map_put(&history->process_of_pid, (uint32_t)process.pid, process.id);
    sink_emit(&history->definitions->sink, EVENT_PROCESS, .process = process);
}

static void take_process(struct history *history, struct event_process process) {
    process.id = own_process(history, process.id);
    process.parent = own_process(history, process.parent);
    if (process.id)
        define_process(history, process);
}

struct event_process history_process_of_pid(const struct history *history, int32_t pid) {
    return process_of(history, id_map_get(&history->process_of_pid, (uint32_t)pid));
}

bool history_process_is_current(const struct history *history, uint32_t process) {
    struct event_process known = process_of(history, process);
    return history_process_of_pid(history, known.pid).id == known.id;
}

static bool is_alive(const struct history *history, uint32_t process, int32_t tid) {
    return history_process_is_current(history, process) &&
           history->options.thread_is_alive(process_of(history, process).pid, tid);
}

static void remove_isolate(struct history *history, uint32_t site) {
    uint32_t *slots = history->isolate_slots.items, slot = slots[site];
    if (slot && slot != ISOLATE_GONE) {
        struct live_isolate last = history->isolates.items[--history->isolates.count];
        history->isolates.items[slot - 1] = last;
        slots[last.site] = slot;
    }
    slots[site] = ISOLATE_GONE;
}

// One that is older than the recording shows when a thread enters it.
static void follow_isolate(struct history *history, uint32_t process, const struct mark *mark) {
    array_extend(&history->isolate_slots, (size_t)mark->site + 1);
    if (mark->kind == MARK_ISOLATE_DESTROYED) {
        remove_isolate(history, mark->site);
    } else if (mark->site && !history->isolate_slots.items[mark->site]) {
        array_push(&history->isolates, (struct live_isolate){mark->site, process, mark->time_ns});
        history->isolate_slots.items[mark->site] = (uint32_t)history->isolates.count;
    }
}

static void sweep_isolates(struct history *history) {
    for (size_t i = history->isolates.count; i-- > 0;) {
        struct live_isolate isolate = history->isolates.items[i];
        if (!is_alive(history, isolate.process, process_of(history, isolate.process).pid))
            remove_isolate(history, isolate.site);
    }
}

// Threads

static struct history_thread *add_thread(struct history *history,
                                         const struct event_thread *thread) {
    array_push(&history->threads, history_thread_create(thread));
    id_map_put(&history->thread_slots, thread->id, (uint32_t)history->threads.count);
    array_last(&history->threads)->start_ns =
        later(history->latest_ns, history->definitions->start.time_ns);
    return array_last(&history->threads);
}

static struct history_thread *find_thread(struct history *history, uint32_t id) {
    uint32_t slot = id_map_get(&history->thread_slots, id);
    return slot ? history->threads.items[slot - 1]
                : add_thread(history, &(struct event_thread){id, 1, 0, "[ended thread]"});
}

static void take_thread(struct history *history, const struct event_thread *thread) {
    if (!id_map_get(&history->thread_slots, thread->id))
        add_thread(history, thread)->thread.process = own_process(history, thread->process);
    history_thread_rename(find_thread(history, thread->id), thread->name);
    array_each (&history->clips, clip)
        clip_rename_thread(*clip, thread);
}

static struct clip_source running_source(const struct history_thread *thread) {
    return (struct clip_source){&thread->thread, &thread->latest};
}

static void mark_threads_in_use(struct history *history) {
    array_each (&history->threads, thread)
        (*thread)->in_use = (*thread)->waiting.count > 0;
    array_each (&history->rings, ring)
        array_each (&ring->samples, placed)
            find_thread(history, placed->sample.thread)->in_use = true;
    for (const struct mark_chunk *chunk = history->oldest_marks; chunk; chunk = chunk->next)
        chunk->thread->in_use = true;
    array_each (&history->others, other)
        if (other->event.type == EVENT_ALLOCATION)
            find_thread(history, other->event.allocation.thread)->in_use = true;
}

// A thread goes one sweep after its end, by when its last events have come.
static void sweep_threads(struct history *history) {
    if (history->threads.count < history->threads_after_sweep + NEW_THREADS_PER_SWEEP)
        return;
    sweep_isolates(history);
    mark_threads_in_use(history);
    id_map_clear(&history->thread_slots);
    size_t kept = 0;
    array_each (&history->threads, entry) {
        struct history_thread *thread = *entry;
        if (thread->ended && !thread->in_use) {
            history_thread_destroy(thread);
            continue;
        }
        thread->ended =
            thread->ended || !is_alive(history, thread->thread.process, thread->thread.tid);
        history->threads.items[kept++] = thread;
        id_map_put(&history->thread_slots, thread->thread.id, (uint32_t)kept);
    }
    history->threads_after_sweep = history->threads.count = kept;
}

// `ids` is by our old id, and says which to keep. It gets their new ids.
static void renumber_processes(struct history *history, uint32_t *ids, uint32_t count) {
    struct profile *definitions = history->definitions;
    AUTO_FREE struct event_process *all =
        xmemdup(definitions->processes.items, count * sizeof *all);
    typeof(history->kept_processes) before = history->kept_processes, kept = {0};
    definitions->processes.count = 1;
    id_map_clear(&history->process_of_pid);
    ids[0] = 0;
    for (uint32_t old = 1; old < count; old++) {
        if (!ids[old])
            continue;
        array_push(&kept, old <= before.count ? before.items[old - 1]
                                              : old + history->forgotten_processes);
        all[old].id = ids[old] = (uint32_t)kept.count;
        all[old].parent = all[old].parent < old ? ids[all[old].parent] : 0;
        define_process(history, all[old]);
    }
    history->forgotten_processes += count - 1 - (uint32_t)kept.count;
    history->kept_processes = kept;
    array_deinit(&before);
}

void history_forget_processes(struct history *history) {
    uint32_t count = (uint32_t)history->definitions->processes.count;
    if (count < history->kept_processes.count + NEW_PROCESSES_PER_SWEEP)
        return;
    AUTO_FREE uint32_t *ids = xcalloc(count, sizeof *ids);
    ids[1] = 1;
    array_each (&history->threads, thread)
        ids[(*thread)->thread.process] = 1;
    array_each (&history->isolates, isolate)
        ids[isolate->process] = 1;
    for (uint32_t id = 1; id < count; id++) {
        int32_t pid = process_of(history, id).pid;
        if (ids[id]) // Else it would seem current again.
            ids[history_process_of_pid(history, pid).id] = 1;
        else // A new one may have yet to name a thread.
            ids[id] = id > history->kept_processes.count || is_alive(history, id, pid);
    }
    renumber_processes(history, ids, count);
    array_each (&history->threads, thread)
        (*thread)->thread.process = ids[(*thread)->thread.process];
    array_each (&history->isolates, isolate)
        isolate->process = ids[isolate->process];
}

// Stacks

// `ids` is by old id. The first pass marks it, and the second reads the new ids from it.
static void visit_stack(uint32_t *stack, uint32_t *ids, bool marking) {
    if (marking)
        ids[*stack] = 1;
    else
        *stack = ids[*stack];
}

static void visit_stacks(struct history *history, uint32_t *ids, bool marking) {
    array_each (&history->rings, ring)
        array_each (&ring->samples, placed)
            visit_stack(&placed->sample.stack, ids, marking);
    array_each (&history->threads, thread)
        array_each (&(*thread)->waiting, placed)
            visit_stack(&placed->sample.stack, ids, marking);
    array_each (&history->others, other)
        if (other->event.type == EVENT_ALLOCATION)
            visit_stack(&other->event.allocation.stack, ids, marking);
}

// The source has forgotten its stacks, so only those that we hold are needed.
static void sweep_stacks(struct history *history) {
    struct profile *definitions = history->definitions;
    uint32_t count = (uint32_t)definitions->stacks.count;
    AUTO_FREE struct stack *stacks = xmemdup(definitions->stacks.items, count * sizeof *stacks);
    AUTO_FREE uint32_t *ids = xcalloc(count, sizeof *ids);
    visit_stacks(history, ids, true);
    for (uint32_t old = count - 1; old > 0; old--)
        ids[stacks[old].caller] |= ids[old];
    ids[0] = 0;

    sink_emit(&definitions->sink, EVENT_STACK_RESET);
    profile_forget_stacks(definitions);
    for (uint32_t old = 1, kept = 0; old < count; old++) {
        if (!ids[old])
            continue;
        ids[old] = ++kept;
        sink_emit(&definitions->sink, EVENT_STACK,
                  .stack = {kept, ids[stacks[old].caller], stacks[old].location});
    }
    sink_emit(&definitions->sink, EVENT_STACK_RESET);
    visit_stacks(history, ids, false);
    array_each (&history->clips, clip)
        importer_forget_stacks(&(*clip)->importer);
}

// Samples

static uint32_t find_ring(struct history *history, uint32_t isolate) {
    if (!isolate || !history->options.per_isolate)
        return 0;
    if (!id_map_get(&history->ring_of_isolate, isolate)) {
        id_map_put(&history->ring_of_isolate, isolate, (uint32_t)history->rings.count);
        array_push(&history->rings, (struct sample_ring){0});
    }
    return id_map_get(&history->ring_of_isolate, isolate);
}

static void keep_sample(struct history *history, const struct placed_sample *placed) {
    uint32_t index = find_ring(history, placed->context.isolate);
    struct sample_ring *ring = &history->rings.items[index];
    struct placed_sample *items = ring->samples.items;
    if (!ring->samples.count || make_room(history, &ring->lost, items, ring->samples.count,
                                          sizeof *items, items[ring->lost.next].sample.time_ns)) {
        array_push(&ring->samples, *placed);
        return;
    }
    struct placed_sample oldest = items[ring->lost.next];
    note_loss(history, oldest.context.isolate, oldest.sample.time_ns);
    items[overwrite(&ring->lost, ring->samples.count, oldest.sample.time_ns)] = *placed;
}

// Destroyed isolates have the room of one between them.
static void drop_old_orphans(struct history *history) {
    size_t old = history->orphans.count;
    for (size_t samples = 0; old; old--) {
        samples += history->rings.items[history->orphans.items[old - 1]].samples.count + 1;
        if (samples > history->options.samples + 1)
            break;
    }
    if (!old)
        return;
    for (size_t i = 0; i < old; i++) {
        struct sample_ring *ring = &history->rings.items[history->orphans.items[i]];
        array_each (&ring->samples, placed) {
            ring->lost.until_ns = later(ring->lost.until_ns, placed->sample.time_ns);
            note_loss(history, placed->context.isolate, placed->sample.time_ns);
        }
        array_deinit(&ring->samples);
        ring->lost.next = ring->lost.room = 0;
    }
    history->orphans.count -= old;
    memmove(history->orphans.items, history->orphans.items + old,
            history->orphans.count * sizeof(uint32_t));
}

static void release_samples(struct history *history, int64_t until_ns) {
    placed_samples ready = {0};
    array_each (&history->threads, thread)
        history_thread_release(*thread, until_ns, &ready);
    placed_samples_sort(&ready);
    array_each (&ready, placed) {
        keep_sample(history, placed);
        array_each (&history->clips, clip)
            clip_add_sample(*clip, running_source(find_thread(history, placed->sample.thread)),
                            placed->sample, placed->context);
    }
    array_deinit(&ready);
    drop_old_orphans(history);
}

// Marks, allocations and losses

static size_t chunk_size(uint32_t count, uint32_t texts_size) {
    return sizeof(struct mark_chunk) + count * sizeof(struct mark) + texts_size;
}

static void drop_oldest_marks(struct history *history) {
    struct mark_chunk *chunk = history->oldest_marks;
    struct mark_state *state = &chunk->thread->oldest;
    for (uint32_t i = 0; i < chunk->count; i++) {
        if (state->context.isolate && mark_is_missed(state, &chunk->marks[i]))
            note_loss(history, state->context.isolate, chunk->marks[i].time_ns);
        mark_state_apply(state, &chunk->marks[i]);
    }
    history->marks_lost_until_ns = later(history->marks_lost_until_ns, state->time_ns);
    history->mark_bytes -= chunk_size(chunk->count, chunk->texts_size);
    history->oldest_marks = chunk->next;
    mark_chunk_release(chunk);
}

static bool is_stale(const struct history *history, const struct mark_chunk *chunk) {
    return !chunk->count || chunk->marks[chunk->count - 1].time_ns < history->keep_from_ns;
}

static void keep_marks(struct history *history, struct history_thread *thread,
                       const struct event_marks *marks) {
    size_t size = chunk_size(marks->count, marks->texts_size);
    size_t room = (size_t)later((int64_t)history->options.samples * MARKS_PER_SAMPLE, FEWEST_MARKS);
    while (history->oldest_marks && (history->mark_bytes + size > room * sizeof(struct mark) ||
                                     is_stale(history, history->oldest_marks)))
        drop_oldest_marks(history);

    struct mark_chunk *chunk = xmalloc(size);
    *chunk =
        (struct mark_chunk){NULL, thread, 1, thread->thread.id, marks->count, marks->texts_size};
    memcpy(chunk->marks, marks->marks, marks->count * sizeof(struct mark));
    if (marks->texts_size)
        memcpy(chunk->marks + marks->count, marks->texts, marks->texts_size);
    *(history->oldest_marks ? &history->newest_marks->next : &history->oldest_marks) = chunk;
    history->newest_marks = chunk;
    history->mark_bytes += size;
}

static void take_marks(struct history *history, const struct event_marks *marks) {
    struct history_thread *thread = find_thread(history, marks->thread);
    array_each (&history->clips, clip)
        clip_add_marks(*clip, running_source(thread), marks);
    history_thread_add_marks(thread, marks);
    history->latest_ns = later(history->latest_ns, thread->latest.time_ns);
    keep_marks(history, thread, marks);
    for (const struct mark *mark = marks->marks; mark < marks->marks + marks->count; mark++) {
        if (mark->kind < MARK_ISOLATE_CREATED || mark->kind > MARK_ISOLATE)
            continue;
        follow_isolate(history, thread->thread.process, mark);
        if (history->options.per_isolate && mark->kind == MARK_ISOLATE_DESTROYED)
            array_push(&history->orphans, find_ring(history, mark->site));
    }
}

static void take_other(struct history *history, const struct event *event) {
    struct timed_event timed = {history->latest_ns, 0, *event};
    if (event->type == EVENT_FREE)
        timed.time_ns = event->freed.time_ns;
    if (event->type == EVENT_ALLOCATION) {
        const struct history_thread *thread = find_thread(history, event->allocation.thread);
        timed.time_ns = event->allocation.time_ns;
        timed.isolate = thread->latest.context.isolate;
        timed.event.allocation.stack =
            history->definitions->stack_of_source_id.items[event->allocation.stack];
        array_each (&history->clips, clip)
            clip_add_allocation(*clip, running_source(thread), timed.event.allocation);
    } else {
        array_each (&history->clips, clip) // A loss is of now, which is inside the clip.
            clip_add_other(*clip, event->type == EVENT_FREE ? timed.time_ns : (*clip)->from_ns,
                           event);
    }
    struct overwriting *lost = &history->others_lost;
    struct timed_event *items = history->others.items;
    if (!history->others.count || make_room(history, lost, items, history->others.count,
                                            sizeof *items, items[lost->next].time_ns)) {
        array_push(&history->others, timed);
        return;
    }
    const struct timed_event *oldest = &items[lost->next];
    note_loss(history, oldest->isolate, oldest->time_ns);
    items[overwrite(lost, history->others.count, oldest->time_ns)] = timed;
}

static void take_location(struct history *history, struct event_location location) {
    static const struct event_frame unnamed = {.function = {.kind = FUNCTION_UNNAMED}};
    if (!location.frame_count && location.module) {
        location.frames = &unnamed;
        location.frame_count = 1;
    }
    sink_emit(&history->definitions->sink, EVENT_LOCATION, .location = location);
}

static void take(struct sink *sink, const struct event *event) {
    struct history *history = container_of(sink, struct history, sink);
    switch (event->type) {
    case EVENT_START:
    case EVENT_MODULE:
    case EVENT_STACK:
    case EVENT_NOTE:
    case EVENT_SITE:
        history->definitions->sink.take(&history->definitions->sink, event);
        break;
    case EVENT_PROCESS:
        take_process(history, event->process);
        break;
    case EVENT_LOCATION:
        take_location(history, event->location);
        break;
    case EVENT_STACK_RESET:
        sweep_stacks(history);
        break;
    case EVENT_THREAD:
        take_thread(history, &event->thread);
        break;
    case EVENT_SAMPLE:
        history->latest_ns = later(history->latest_ns, event->sample.time_ns);
        history_thread_add_sample(find_thread(history, event->sample.thread),
                                  profile_pass_sample(history->definitions, event->sample));
        break;
    case EVENT_MARKS:
        take_marks(history, &event->marks);
        break;
    case EVENT_ALLOCATION:
    case EVENT_FREE:
    case EVENT_LOSS:
    case EVENT_MARK_LOSS:
        take_other(history, event);
        break;
    case EVENT_FLUSH:
        release_samples(history, history->latest_at_flush_ns);
        history->latest_at_flush_ns = history->latest_ns;
        sweep_threads(history);
        break;
    case EVENT_END:
        break;
    }
}

struct history *history_create(const struct history_options *options) {
    struct history *history = xcalloc(1, sizeof *history);
    history->sink.take = take;
    history->options = *options;
    history->definitions = profile_create();
    array_extend(&history->rings, 1);
    return history;
}

void history_destroy(struct history *history) {
    if (!history)
        return;
    for (struct mark_chunk *chunk = history->oldest_marks, *next; chunk; chunk = next) {
        next = chunk->next;
        mark_chunk_release(chunk);
    }
    array_each (&history->clips, clip)
        clip_destroy(*clip);
    array_each (&history->threads, thread)
        history_thread_destroy(*thread);
    array_each (&history->rings, ring)
        array_deinit(&ring->samples);
    array_deinit(&history->clips);
    array_deinit(&history->threads);
    array_deinit(&history->isolates);
    array_deinit(&history->isolate_slots);
    id_map_deinit(&history->process_of_pid);
    array_deinit(&history->kept_processes);
    array_deinit(&history->rings);
    array_deinit(&history->orphans);
    array_deinit(&history->others);
    array_deinit(&history->isolate_lost_until_ns);
    id_map_deinit(&history->thread_slots);
    id_map_deinit(&history->ring_of_isolate);
    profile_destroy(history->definitions);
    free(history);
}

struct sink *history_sink(struct history *history) {
    return &history->sink;
}

const struct profile *history_definitions(const struct history *history) {
    return history->definitions;
}

const struct history_thread *history_find_thread(const struct history *history, uint32_t id) {
    uint32_t slot = id_map_get(&history->thread_slots, id);
    return slot ? history->threads.items[slot - 1] : NULL;
}

history_members history_list_members(const struct history *history) {
    history_members members = {0};
    array_each (&history->threads, entry) {
        const struct history_thread *thread = *entry;
        if (thread->thread.tid && !thread->ended &&
            history_process_is_current(history, thread->thread.process))
            array_push(&members,
                       (struct history_member){process_of(history, thread->thread.process),
                                               thread->thread.tid, 0, thread->start_ns,
                                               xstrdup(thread->name)});
    }
    array_each (&history->isolates, isolate)
        if (history_process_is_current(history, isolate->process))
            array_push(&members,
                       (struct history_member){
                           process_of(history, isolate->process), 0, isolate->site,
                           isolate->start_ns,
                           xstrdup(history->definitions->sites.items[isolate->site].name)});
    return members;
}

void history_set_period(struct history *history, int64_t period_ns) {
    struct event_start start = history->definitions->start;
    start.period_ns = period_ns;
    sink_emit(&history->definitions->sink, EVENT_START, .start = start);
}

void history_keep_from(struct history *history, int64_t time_ns) {
    history->keep_from_ns = time_ns;
}

// Clips

struct clip *history_start_clip(struct history *history, int64_t time_ns, bool tree_only) {
    array_push(&history->clips, clip_create(history->definitions, time_ns, INT64_MAX, tree_only));
    return array_last(&history->clips);
}

void history_settle(struct history *history) {
    release_samples(history, INT64_MAX);
}

static void remove_clip(struct history *history, const struct clip *clip) {
    size_t index = 0;
    while (history->clips.items[index] != clip)
        index++;
    history->clips.items[index] = history->clips.items[--history->clips.count];
}

void history_stop_clip(struct history *history, struct clip *clip, int64_t time_ns) {
    history_settle(history);
    array_each (&history->threads, thread)
        clip_add_open_zones(clip, running_source(*thread));
    clip_finish(clip, time_ns);
    remove_clip(history, clip);
}

void history_discard_clip(struct history *history, struct clip *clip) {
    remove_clip(history, clip);
    clip_destroy(clip);
}

// From when on some ring has all its samples.
static int64_t earliest_whole_ns(const struct history *history) {
    int64_t until_ns = history->rings.items[0].lost.until_ns;
    array_each (&history->rings, ring)
        if (ring->samples.count && ring->lost.until_ns < until_ns)
            until_ns = ring->lost.until_ns;
    return later(until_ns + 1, history->definitions->start.time_ns);
}

static bool is_asked_for(const struct excerpt *excerpt, int64_t time_ns) {
    return time_ns >= excerpt->asked_ns && time_ns <= excerpt->to_ns;
}

static size_t ring_index(struct overwriting lost, size_t count, size_t age) {
    return lost.next + age - (lost.next + age < count ? 0 : count);
}

static void copy_samples(const struct history *history, struct excerpt *excerpt) {
    excerpt->samples_are_mixed = history->rings.count > 1;
    array_each (&history->rings, ring) {
        excerpt->overwritten |= ring->lost.until_ns >= excerpt->asked_ns;
        array_reserve(&excerpt->samples, excerpt->samples.count + ring->samples.count);
        for (size_t i = 0; i < ring->samples.count; i++) {
            const struct placed_sample *placed =
                &ring->samples.items[ring_index(ring->lost, ring->samples.count, i)];
            if (is_asked_for(excerpt, placed->sample.time_ns))
                array_push(&excerpt->samples, *placed);
        }
    }
}

static void copy_others(const struct history *history, struct excerpt *excerpt) {
    excerpt->others_lost_until_ns = history->others_lost.until_ns;
    excerpt->overwritten |= history->others_lost.until_ns >= excerpt->asked_ns;
    array_reserve(&excerpt->others, history->others.count);
    for (size_t i = 0; i < history->others.count; i++) {
        const struct timed_event *other =
            &history->others.items[ring_index(history->others_lost, history->others.count, i)];
        if (is_asked_for(excerpt, other->time_ns))
            array_push(&excerpt->others, *other);
    }
}

static void share_marks(const struct history *history, struct excerpt *excerpt) {
    excerpt->marks_lost_until_ns = history->marks_lost_until_ns;
    excerpt->overwritten |= history->marks_lost_until_ns >= excerpt->asked_ns;
    for (struct mark_chunk *chunk = history->oldest_marks; chunk; chunk = chunk->next)
        array_push(&excerpt->chunks, chunk);
    array_each (&excerpt->chunks, chunk)
        (*chunk)->holders++;
}

struct excerpt *history_excerpt(const struct history *history, int64_t from_ns, int64_t to_ns) {
    struct excerpt *excerpt = excerpt_create(history->definitions);
    int64_t start_ns = later(from_ns, earliest_whole_ns(history));
    excerpt->asked_ns = later(from_ns, 1);
    excerpt->from_ns = start_ns < to_ns ? start_ns : to_ns;
    excerpt->to_ns = to_ns;
    array_each (&history->threads, thread)
        excerpt_add_thread(excerpt, *thread);
    for (size_t site = 1; site < history->isolate_lost_until_ns.count; site++)
        if (history->isolate_lost_until_ns.items[site] >= excerpt->asked_ns)
            id_map_put(&excerpt->lacking_isolates, site, 1);
    copy_samples(history, excerpt);
    excerpt->lacks_samples = excerpt->overwritten;
    copy_others(history, excerpt);
    share_marks(history, excerpt);
    return excerpt;
}
