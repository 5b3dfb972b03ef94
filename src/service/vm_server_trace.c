// Narrows a profile's marks to one client's streams and window, on their way to the trace writer.
//
// As in a Dart VM, a zone that crosses an edge of the window has only the event that lies inside.
// So no duration is ever cut short, and adjoining windows add up to the whole.
#include <sys/param.h>

#include "formats/replay.h"
#include "formats/trace_write.h"
#include "service/vm_server_private.h"

enum zone_fate { ZONE_HIDDEN, ZONE_SHOWN, ZONE_BEGAN_EARLIER };

struct open_zone {
    struct mark begin;
    enum zone_fate fate;
};

struct narrower {
    struct sink sink;
    struct trace_output output;
    struct sink *writer;
    bool muted; // The writer learns what it is told, but its text goes nowhere.
    struct buffer *text;
    size_t text_start;

    const struct vm_client *client;
    const struct source_profile *profile;
    struct vm_window window;
    struct vm_trace *trace;
    ARRAY(const char *) streams; // By site.

    // Each thread's marks come all in a row.
    const struct event_marks *batch;
    uint32_t thread;
    int64_t first_begin_ns;
    ARRAY(struct open_zone) zones;
};

static bool write_piece(struct trace_output *output, const char *bytes, size_t size) {
    struct narrower *narrower = container_of(output, struct narrower, output);
    if (narrower->muted)
        return true;
    if (narrower->text->count > narrower->text_start)
        buffer_add(narrower->text, ",", 1);
    buffer_add(narrower->text, bytes, size);
    narrower->trace->too_big = narrower->text->count > narrower->trace->limit;
    return !narrower->trace->too_big;
}

static void set_muted(struct narrower *narrower, bool muted) {
    if (muted != narrower->muted)
        sink_emit(narrower->writer, EVENT_FLUSH);
    narrower->muted = muted;
}

static void pass(struct narrower *narrower, const struct mark *mark, bool shown) {
    set_muted(narrower, !shown);
    sink_emit(
        narrower->writer, EVENT_MARKS,
        .marks = {narrower->thread, 1, mark, narrower->batch->texts, narrower->batch->texts_size});
    struct vm_trace *trace = narrower->trace;
    if (shown) {
        trace->first_ns = trace->has_marks ? MIN(trace->first_ns, mark->time_ns) : mark->time_ns;
        trace->last_ns = MAX(trace->last_ns, mark->time_ns);
        trace->has_marks = true;
    }
}

static bool is_recorded(const struct narrower *narrower, const struct mark *mark) {
    return vm_records(narrower->client, narrower->streams.items[mark->site], mark->time_ns);
}

static void begin_zone(struct narrower *narrower, const struct mark *mark, bool inside) {
    narrower->first_begin_ns = MIN(narrower->first_begin_ns, mark->time_ns);
    // The zones that were open where the history starts are said to begin there.
    bool is_restated = narrower->profile->incomplete && mark->time_ns == narrower->first_begin_ns;
    struct open_zone zone = {*mark, inside && !is_restated ? ZONE_SHOWN : ZONE_BEGAN_EARLIER};
    if (!is_recorded(narrower, mark))
        zone.fate = ZONE_HIDDEN;
    if (zone.fate == ZONE_SHOWN)
        pass(narrower, mark, true);
    array_push(&narrower->zones, zone);
}

static void end_zone(struct narrower *narrower, const struct mark *mark, bool inside) {
    struct open_zone zone = narrower->zones.items[--narrower->zones.count];
    bool goes_on = mark->kind == MARK_ZONE_UNFINISHED &&
                   mark->time_ns >= narrower->profile->profile->end.time_ns;
    if (zone.fate == ZONE_HIDDEN || !inside || goes_on)
        return;
    if (zone.fate == ZONE_BEGAN_EARLIER) // The end needs its name.
        pass(narrower, &zone.begin, false);
    pass(narrower, mark, true);
}

static void take_mark(struct narrower *narrower, const struct mark *mark) {
    bool inside = mark->time_ns >= narrower->window.from_ns;
    if (mark->kind == MARK_ZONE_BEGIN) {
        begin_zone(narrower, mark, inside);
    } else if (mark->kind <= MARK_ZONE_DROPPED) {
        end_zone(narrower, mark, inside);
    } else if (mark->kind == MARK_NUMBER || mark->kind == MARK_TEXT) {
        if (inside && narrower->zones.count && array_last(&narrower->zones).fate != ZONE_HIDDEN)
            pass(narrower, mark, true);
    } else {
        // The writer needs each of these to know what the next one ends.
        bool is_state = mark->kind == MARK_FRAME || mark->kind >= MARK_ISOLATE;
        bool shown = inside && is_recorded(narrower, mark);
        if (shown || is_state)
            pass(narrower, mark, shown);
    }
}

static void take_marks(struct narrower *narrower, const struct event_marks *marks) {
    if (marks->thread != narrower->thread) {
        narrower->thread = marks->thread;
        narrower->first_begin_ns = INT64_MAX;
        narrower->zones.count = 0;
    }
    narrower->batch = marks;
    for (uint32_t i = 0; i < marks->count && !narrower->trace->too_big; i++)
        take_mark(narrower, &marks->marks[i]);
}

static void take(struct sink *sink, const struct event *event) {
    struct narrower *narrower = container_of(sink, struct narrower, sink);
    switch (event->type) {
    case EVENT_MARKS:
        take_marks(narrower, &event->marks);
        break;
    case EVENT_START:
    case EVENT_SITE:
        // Their metadata would make a reader take this for a whole trace of ours.
        set_muted(narrower, true);
        narrower->writer->take(narrower->writer, event);
        array_push(&narrower->streams,
                   event->type == EVENT_SITE && event->site.stream ? event->site.stream : "");
        break;
    case EVENT_PROCESS:
    case EVENT_THREAD:
    case EVENT_MARK_LOSS:
        set_muted(narrower, false);
        narrower->writer->take(narrower->writer, event);
        break;
    default: // Not even the end, which would close what is still open.
        break;
    }
}

void vm_write_trace(struct json_writer *json, const char *key, const struct vm_client *client,
                    const struct source_profile *profile, struct vm_window window,
                    struct vm_trace *trace) {
    json_begin_array(json, key);
    struct narrower narrower = {.sink = {take},
                                .output = {write_piece},
                                .text = json->buffer,
                                .text_start = json->buffer->count,
                                .client = client,
                                .profile = profile,
                                .window = window,
                                .trace = trace};
    struct trace_writer *writer = trace_writer_create(
        &narrower.output, &(struct trace_options){.bare = true, .marks_only = true});
    narrower.writer = trace_writer_sink(writer);
    struct selection selection;
    client->server->source->select(profile, WHOLE_PROGRAM, &selection);
    replay_selection(&(struct export_job){.selection = &selection, .filters = ""},
                     REPLAY_FOR_VIEWER, &narrower.sink);
    sink_emit(narrower.writer, EVENT_FLUSH);
    selection_deinit(&selection);
    trace_writer_destroy(writer);
    array_deinit(&narrower.streams);
    array_deinit(&narrower.zones);
    json_end_array(json);
}
