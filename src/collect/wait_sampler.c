#include "collect/wait_sampler.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/profile.h"

#define WINDOW_AGE (400 * NS_PER_MS)
#define UNEXPLAINED_LIMIT NS_PER_S
#define LONGEST_SLICE (2 * NS_PER_MS) // Of a round of looks, since the rings fill meanwhile.

enum {
    WINDOW_SIZE = 16,
    FIRST_COPY = 32 << 10,
    MOST_COPY = 4 << 20,
    PAUSE_PER_WORK = 10, // With very many threads, looks get rarer.
};

// A run of looks that found the thread in one sleep. So it lies within one frame or zone.
struct sighting {
    uint32_t stack;
    int64_t covered_ns, time_ns;
};

struct wait_state {
    struct thread_times times; // At the latest look.
    int64_t looked_ns;
    uint32_t stack; // Where it slept then, or 0.
    uint64_t stack_generation;

    // These are differences of clocks with arbitrary origins.
    int64_t slept_ns;       // By the latest sighting, when the figure was exact.
    int64_t given_sleep_ns; // As far as it has been given out.
    int64_t given_queue_ns;

    int64_t window_start_ns;
    size_t count;
    struct sighting sightings[WINDOW_SIZE];
};

static int64_t sleep_clock(const struct wait_state *state) {
    return state->looked_ns - state->times.cpu_ns - state->times.queued_ns;
}

static void add_wait(struct thread *thread, uint32_t stack, int64_t time_ns, int64_t weight_ns) {
    if (weight_ns > 0)
        thread_add_sample(thread, stack, SAMPLE_WAIT, time_ns, weight_ns);
}

static void add_marked_wait(struct thread *thread, enum marker marker, int64_t weight_ns) {
    const struct wait_state *state = thread->wait_state;
    if (weight_ns > 0)
        add_wait(thread, stack_table_mark(&thread->process->tracker->stacks, 0, marker),
                 state->looked_ns, weight_ns);
}

static void release_window(struct thread *thread) {
    struct wait_state *state = thread->wait_state;
    int64_t covered_ns = 0, so_far_ns = 0, given_ns = 0;
    int64_t shared_ns = state->slept_ns - state->given_sleep_ns;
    for (size_t i = 0; i < state->count; i++)
        covered_ns += state->sightings[i].covered_ns;
    for (size_t i = 0; shared_ns > 0 && covered_ns > 0 && i < state->count; i++) {
        so_far_ns += state->sightings[i].covered_ns;
        int64_t due_ns = (int64_t)((__int128)shared_ns * so_far_ns / covered_ns);
        add_wait(thread, state->sightings[i].stack, state->sightings[i].time_ns, due_ns - given_ns);
        given_ns = due_ns;
    }
    state->given_sleep_ns += given_ns;
    add_marked_wait(thread, MARK_QUEUED, state->times.queued_ns - state->given_queue_ns);
    state->given_queue_ns = state->times.queued_ns;
    state->count = 0;
    state->window_start_ns = state->looked_ns;
}

// While a thread runs or queues its clocks lag, which looks like sleep. `least_ns` allows for that.
static void release_unexplained(struct thread *thread, int64_t least_ns) {
    struct wait_state *state = thread->wait_state;
    int64_t unexplained_ns = sleep_clock(state) - state->given_sleep_ns;
    if (unexplained_ns > least_ns) {
        add_marked_wait(thread, MARK_WAITING, unexplained_ns);
        state->given_sleep_ns += unexplained_ns;
    }
}

static void close_thread(struct thread *thread) {
    if (thread->wait_state) {
        release_window(thread);
        release_unexplained(thread, 3 * kernel_tick_ns());
    }
}

static bool has_not_run(const struct thread *thread, const struct thread_times *before) {
    struct thread_times now;
    return procfs_thread_times(thread->process->pid, thread->tid, &now) &&
           now.runs == before->runs && now.cpu_ns == before->cpu_ns;
}

static bool is_in_libc(const struct tracker *tracker, const struct unwound_frame *frame) {
    const struct cached_module *entry =
        frame->module ? module_cache_get(&tracker->modules, frame->module) : NULL;
    return entry &&
           (entry->is_runtime || starts_with(path_basename(module_path(entry->module)), "libc.so"));
}

// All waits end in the same few helpers of libc. What tells them apart is the call that was made.
static void drop_libc_helpers(struct tracker *tracker) {
    frame_list *frames = &tracker->frames;
    size_t outside = 0;
    while (outside < frames->count && is_in_libc(tracker, &frames->items[outside]))
        outside++;
    if (outside == frames->count)
        return;
    while (outside &&
           module_cache_get(&tracker->modules, frames->items[outside - 1].module)->is_runtime)
        outside--;
    size_t helpers = outside ? outside - 1 : 0;
    frames->count -= helpers;
    memmove(frames->items, frames->items + helpers, frames->count * sizeof *frames->items);
}

// 0 unless the thread stays asleep while its stack is read.
static uint32_t read_sleeper(struct wait_sampler *sampler, struct thread *thread,
                             const struct thread_times *times) {
    struct registers registers = {0};
    if (!procfs_sleeping_registers(thread->process->pid, thread->tid, &registers)) {
        if (errno == EPERM || errno == EACCES)
            tracker_note(sampler->tracker, NOTE_WARNING, "waits-hidden",
                         "Where %s waits is hidden, since this user may not trace it. Run as root, "
                         "or with CAP_SYS_PTRACE.",
                         thread->process->name);
        return 0;
    }
    uint64_t sp = registers.values[REGISTER_SP];
    for (size_t size = FIRST_COPY;; size *= 8) {
        array_reserve(&sampler->stack_copy, size);
        size_t copied = read_process_memory(thread->tid, sp, sampler->stack_copy.items, size);
        if (!copied || !has_not_run(thread, times))
            return 0;
        struct stack_memory memory = {{{sp, sampler->stack_copy.items, copied}}};
        enum unwind_end end = process_unwind(thread->process, &registers, &memory);
        if (end == UNWIND_ROOT || copied < size || size * 8 > MOST_COPY) {
            drop_libc_helpers(sampler->tracker);
            return tracker_stack(sampler->tracker, end);
        }
    }
}

static void add_sighting(struct wait_state *state, int64_t covered_ns, bool moved) {
    struct sighting *latest = state->count ? &state->sightings[state->count - 1] : NULL;
    if (latest && !moved && latest->stack == state->stack &&
        latest->time_ns == state->looked_ns - covered_ns)
        *latest =
            (struct sighting){state->stack, latest->covered_ns + covered_ns, state->looked_ns};
    else
        state->sightings[state->count++] =
            (struct sighting){state->stack, covered_ns, state->looked_ns};
    state->slept_ns = sleep_clock(state);
}

static void look_at(struct wait_sampler *sampler, struct thread *thread) {
    struct thread_times times;
    if (thread->end_ns || !procfs_thread_times(thread->process->pid, thread->tid, &times))
        return;
    int64_t time_ns = now_ns();
    struct wait_state *state = thread->wait_state;
    if (!state) {
        state = thread->wait_state = xcalloc(1, sizeof *state);
        *state = (struct wait_state){times, time_ns, .given_queue_ns = times.queued_ns,
                                     .window_start_ns = time_ns};
        state->slept_ns = state->given_sleep_ns = sleep_clock(state);
        return;
    }
    bool moved = times.runs != state->times.runs || times.cpu_ns != state->times.cpu_ns;
    if (moved || !state->stack || state->stack_generation != sampler->stack_generation)
        state->stack = read_sleeper(sampler, thread, &times);
    state->stack_generation = sampler->stack_generation;
    int64_t covered_ns = time_ns - state->looked_ns;
    state->times = times;
    state->looked_ns = time_ns;
    if (state->stack)
        add_sighting(state, covered_ns, moved);
    if (state->count == WINDOW_SIZE || time_ns - state->window_start_ns > WINDOW_AGE) {
        release_window(thread);
        release_unexplained(thread, UNEXPLAINED_LIMIT);
    }
}

// A round goes from the last thread to the first, so that a removal makes it miss none.
void wait_sampler_look(struct wait_sampler *sampler) {
    struct tracker *tracker = sampler->tracker;
    int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), deadline_ns = now_ns() + LONGEST_SLICE;
    if (!sampler->threads_left || sampler->threads_left > tracker->threads.count)
        sampler->threads_left = tracker->threads.count;
    while (sampler->threads_left && now_ns() < deadline_ns)
        look_at(sampler, tracker->threads.items[--sampler->threads_left]);
    sampler->round_work_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    if (sampler->threads_left)
        return;
    int64_t pause_ns = PAUSE_PER_WORK * sampler->round_work_ns;
    sampler->round_work_ns = 0;
    sampler->next_ns =
        tracker->now_ns + (pause_ns > sampler->period_ns ? pause_ns : sampler->period_ns);
}

void wait_sampler_release(struct wait_sampler *sampler) {
    array_each (&sampler->tracker->threads, thread)
        if ((*thread)->wait_state)
            release_window(*thread);
    sampler->stack_generation++;
}

void wait_sampler_finish(struct wait_sampler *sampler) {
    array_each (&sampler->tracker->threads, thread) {
        look_at(sampler, *thread);
        close_thread(*thread);
    }
    sampler->tracker->before_thread_removal = NULL;
}

void wait_sampler_init(struct wait_sampler *sampler, struct tracker *tracker, int64_t period_ns) {
    *sampler = (struct wait_sampler){.tracker = tracker, .period_ns = period_ns};
    tracker->before_thread_removal = close_thread;
}

void wait_sampler_deinit(struct wait_sampler *sampler) {
    if (sampler->tracker)
        sampler->tracker->before_thread_removal = NULL;
    array_deinit(&sampler->stack_copy);
}
