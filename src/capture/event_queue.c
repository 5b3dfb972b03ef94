#include "capture/event_queue.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

// In bytes. Marks wait in the program's memory beyond CONGESTED; all else, beyond MOST_UNDELIVERED.
enum { LARGE_BATCH = 256 << 10, CONGESTED = 8 << 20, MOST_UNDELIVERED = 64 << 20 };

// Names that wait this long are still quick to catch up with when the program ends.
#define NAMING_DELAY (50 * NS_PER_MS)

// The two threads share a count of bytes. Each changes it in steps, so as not to fight over it.
enum { COUNTING_STEP = 32 << 10 };

enum { MOST_STRINGS = 3 };

// Owns its strings, frames and marks.
struct queued_event {
    struct event event;
    struct module *module;
};

typedef ARRAY(struct queued_event) batch;

struct event_queue {
    struct collector_output input;
    struct naming_sink *naming;
    batch filling;
    struct module *shared_module;
    bool urgent, has_locations;
    int64_t submitted_ns;
    size_t filled_bytes, uncounted_bytes;
    atomic_size_t unnamed, undelivered_bytes;

    pthread_t thread;
    bool started;
    pthread_mutex_t lock; // Guards the rest.
    pthread_cond_t changed;
    batch submitted;
    bool delivering, closing;
};

static size_t find_strings(struct event *event, const char **strings[MOST_STRINGS]) {
    switch (event->type) {
    case EVENT_START:
        strings[0] = &event->start.engine;
        strings[1] = &event->start.command;
        return 2;
    case EVENT_MODULE:
        strings[0] = &event->module.path;
        strings[1] = &event->module.build_id;
        return 2;
    case EVENT_NOTE:
        strings[0] = &event->note.code;
        strings[1] = &event->note.text;
        return 2;
    case EVENT_SITE:
        strings[0] = &event->site.name;
        strings[1] = &event->site.stream;
        strings[2] = &event->site.file;
        return 3;
    case EVENT_PROCESS:
        strings[0] = &event->process.name;
        return 1;
    case EVENT_THREAD:
        strings[0] = &event->thread.name;
        return 1;
    default:
        return 0;
    }
}

static size_t size_of(const struct event *event) {
    size_t more = event->type == EVENT_MARKS
                      ? event->marks.count * sizeof(struct mark) + event->marks.texts_size
                      : 0;
    return sizeof(struct queued_event) + more;
}

static const char *copy_text(const char *text) {
    return xstrdup(text ? text : "");
}

static struct event_frame *copy_frames(const struct event_location *location) {
    struct event_frame *frames = xmemdup(location->frames, location->frame_count * sizeof *frames);
    for (struct event_frame *frame = frames; frame < frames + location->frame_count; frame++) {
        frame->file = copy_text(frame->file);
        frame->function.name = copy_text(frame->function.name);
        frame->function.file = copy_text(frame->function.file);
        frame->function.deopt_reason = copy_text(frame->function.deopt_reason);
    }
    return frames;
}

static void free_frames(const struct event_location *location) {
    for (uint32_t i = 0; i < location->frame_count; i++) {
        const struct event_frame *frame = &location->frames[i];
        free((void *)frame->file);
        free((void *)frame->function.name);
        free((void *)frame->function.file);
        free((void *)frame->function.deopt_reason);
    }
    free((void *)location->frames);
}

static void count_taken(struct event_queue *queue) {
    queue->undelivered_bytes += queue->uncounted_bytes;
    queue->uncounted_bytes = 0;
}

static void take(struct sink *sink, const struct event *event) {
    struct event_queue *queue = container_of(sink, struct event_queue, input.sink);
    array_push(&queue->filling, (struct queued_event){*event, queue->shared_module});
    struct event *copy = &array_last(&queue->filling).event;
    const char **strings[MOST_STRINGS];
    for (size_t i = find_strings(copy, strings); i-- > 0;)
        *strings[i] = copy_text(*strings[i]);
    if (event->type == EVENT_LOCATION) {
        copy->location.frames = copy_frames(&event->location);
        queue->unnamed++;
    }
    if (event->type == EVENT_MARKS) {
        copy->marks.marks = xmemdup(event->marks.marks, event->marks.count * sizeof(struct mark));
        copy->marks.texts = xmemdup(event->marks.texts, event->marks.texts_size);
    }
    queue->filled_bytes += size_of(event);
    queue->uncounted_bytes += size_of(event);
    if (queue->uncounted_bytes >= COUNTING_STEP)
        count_taken(queue);
    // A new module's debug information is best read while the program still runs.
    queue->urgent |=
        event->type == EVENT_MODULE || event->type == EVENT_FLUSH || event->type == EVENT_END;
    queue->has_locations |= event->type == EVENT_LOCATION;
    if (queue->started && queue->filled_bytes >= LARGE_BATCH)
        event_queue_submit(queue);
}

static bool is_congested(struct collector_output *input) {
    return container_of(input, struct event_queue, input)->undelivered_bytes > CONGESTED;
}

static void share_module(struct collector_output *input, uint32_t id, struct module *module) {
    (void)id;
    container_of(input, struct event_queue, input)->shared_module = module;
}

static void deliver(struct event_queue *queue, batch *events) {
    struct sink *sink = naming_sink_input(queue->naming);
    size_t delivered_bytes = 0;
    array_each (events, queued) {
        struct event *event = &queued->event;
        if (event->type == EVENT_MODULE)
            naming_sink_add_module(queue->naming, event->module.id, queued->module);
        sink->take(sink, event);
        const char **strings[MOST_STRINGS];
        for (size_t i = find_strings(event, strings); i-- > 0;)
            free((void *)*strings[i]);
        if (event->type == EVENT_LOCATION) {
            free_frames(&event->location);
            queue->unnamed--;
        } else if (event->type == EVENT_MARKS) {
            free((void *)event->marks.marks);
            free((void *)event->marks.texts);
        }
        delivered_bytes += size_of(event);
        if (delivered_bytes >= COUNTING_STEP || queued == &array_last(events)) {
            queue->undelivered_bytes -= delivered_bytes;
            delivered_bytes = 0;
        }
    }
    events->count = 0;
}

static void *run(void *argument) {
    struct event_queue *queue = argument;
    pthread_setname_np(pthread_self(), "hotwick-writer");
    batch events = {0};
    pthread_mutex_lock(&queue->lock);
    while (queue->submitted.count || !queue->closing) {
        if (!queue->submitted.count) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        batch empty = events;
        events = queue->submitted;
        queue->submitted = empty;
        queue->delivering = true;
        pthread_mutex_unlock(&queue->lock);
        deliver(queue, &events);
        pthread_mutex_lock(&queue->lock);
        queue->delivering = false;
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    array_deinit(&events);
    return NULL;
}

void event_queue_deliver_here(struct event_queue *queue) {
    count_taken(queue);
    deliver(queue, &queue->filling);
}

void event_queue_submit(struct event_queue *queue) {
    bool names_due = queue->has_locations && now_ns() >= queue->submitted_ns + NAMING_DELAY;
    if (!queue->urgent && !names_due && queue->filled_bytes < LARGE_BATCH)
        return;
    queue->urgent = queue->has_locations = false;
    queue->filled_bytes = 0;
    count_taken(queue);
    queue->submitted_ns = now_ns();
    if (!queue->started)
        queue->started = pthread_create(&queue->thread, NULL, run, queue) == 0;
    if (!queue->started) { // At a limit on threads, slow is better than nothing.
        event_queue_deliver_here(queue);
        return;
    }
    pthread_mutex_lock(&queue->lock);
    while (queue->submitted.count && queue->undelivered_bytes > MOST_UNDELIVERED)
        pthread_cond_wait(&queue->changed, &queue->lock);
    if (queue->submitted.count) {
        array_each (&queue->filling, queued)
            array_push(&queue->submitted, *queued);
    } else {
        batch empty = queue->submitted;
        queue->submitted = queue->filling;
        queue->filling = empty;
    }
    queue->filling.count = 0;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->changed);
}

size_t event_queue_wait(struct event_queue *queue, int64_t timeout_ns) {
    int64_t deadline_ns = now_ns() + timeout_ns;
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    pthread_mutex_lock(&queue->lock);
    while ((queue->submitted.count || queue->delivering) &&
           pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &deadline) == 0) {
    }
    bool busy = queue->submitted.count || queue->delivering;
    pthread_mutex_unlock(&queue->lock);
    size_t unnamed = queue->unnamed;
    return busy && !unnamed ? 1 : unnamed;
}

struct event_queue *event_queue_create(struct naming_sink *naming) {
    struct event_queue *queue = xcalloc(1, sizeof *queue);
    queue->input = (struct collector_output){{take}, share_module, is_congested};
    queue->naming = naming;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    return queue;
}

void event_queue_destroy(struct event_queue *queue) {
    if (!queue)
        return;
    if (queue->started) {
        pthread_mutex_lock(&queue->lock);
        queue->closing = true;
        pthread_cond_broadcast(&queue->changed);
        pthread_mutex_unlock(&queue->lock);
        pthread_join(queue->thread, NULL);
    }
    event_queue_deliver_here(queue);
    array_deinit(&queue->filling);
    array_deinit(&queue->submitted);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

struct collector_output *event_queue_input(struct event_queue *queue) {
    return &queue->input;
}
