// Narrows a profile's marks to one client's streams and window, on their way to the trace writer.
//
// As in a Dart VM, a zone that crosses an edge of the window has only the event that lies inside.
// So no duration is ever cut short, and adjoining windows add up to the whole.
#include <sys/param.h>

#include "formats/trace_write.h"
#include "service/vm_server_private.h"

enum zone_fate { ZONE_HIDDEN, ZONE_SHOWN, ZONE_BEGAN_EARLIER };

struct open_zone {
    struct mark begin;
    enum zone_fate fate;
};

struct narrower {
    struct trace_output output;
    struct sink *writer;
    bool muted; // The writer learns what it is told, but its text goes nowhere.
    struct buffer *text;
    size_t text_start;

    const struct vm_client *client;
    const struct profile *profile;
    bool incomplete;
    int64_t from_ns;
    struct vm_trace *trace;

    uint32_t thread; // The rest is about this one.
    struct track_reader reader;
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
    const char *text = mark->kind == MARK_TEXT ? narrower->reader.text : "";
    sink_emit(narrower->writer, EVENT_MARKS,
              .marks = {narrower->thread, 1, mark, text, (uint32_t)strlen(text) + 1});
    struct vm_trace *trace = narrower->trace;
    if (shown) {
        trace->first_ns = trace->has_marks ? MIN(trace->first_ns, mark->time_ns) : mark->time_ns;
        trace->last_ns = MAX(trace->last_ns, mark->time_ns);
        trace->has_marks = true;
    }
}

static bool is_recorded(const struct narrower *narrower, const struct mark *mark) {
    return vm_records(narrower->client,
                      mark->site ? narrower->profile->sites.items[mark->site].stream : "",
                      mark->time_ns);
}

static void begin_zone(struct narrower *narrower, const struct mark *mark, bool inside) {
    narrower->first_begin_ns = MIN(narrower->first_begin_ns, mark->time_ns);
    // The zones that were open where the history starts are said to begin there.
    bool is_restated = narrower->incomplete && mark->time_ns == narrower->first_begin_ns;
    struct open_zone zone = {*mark, inside && !is_restated ? ZONE_SHOWN : ZONE_BEGAN_EARLIER};
    if (narrower->reader.doomed || !is_recorded(narrower, mark))
        zone.fate = ZONE_HIDDEN;
    if (zone.fate == ZONE_SHOWN)
        pass(narrower, mark, true);
    array_push(&narrower->zones, zone);
}

static void end_zone(struct narrower *narrower, const struct mark *mark, bool inside) {
    struct open_zone zone = narrower->zones.items[--narrower->zones.count];
    if (zone.fate == ZONE_HIDDEN || !inside)
        return;
    if (zone.fate == ZONE_BEGAN_EARLIER) // The end needs its name.
        pass(narrower, &zone.begin, false);
    pass(narrower, mark, true);
}

static void take_mark(struct narrower *narrower, const struct mark *mark) {
    bool inside = mark->time_ns >= narrower->from_ns;
    if (mark->kind == MARK_ZONE_BEGIN) {
        begin_zone(narrower, mark, inside);
    } else if (mark->kind <= MARK_ZONE_DROPPED) {
        if (narrower->zones.count)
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

static void take_thread(struct narrower *narrower, uint32_t thread) {
    narrower->thread = thread;
    narrower->first_begin_ns = INT64_MAX;
    narrower->zones.count = 0;
    narrower->reader = track_read(&narrower->profile->tracks.items[thread]);
    while (!narrower->trace->too_big && track_next(&narrower->reader))
        take_mark(narrower, &narrower->reader.mark);
}

static void send_definitions(struct narrower *narrower) {
    const struct profile *profile = narrower->profile;
    struct sink *writer = narrower->writer;
    // The metadata of these would make a reader take the timeline for a whole trace of ours.
    set_muted(narrower, true);
    sink_emit(writer, EVENT_START, .start = profile->start);
    for (size_t id = 1; id < profile->sites.count; id++)
        sink_emit(writer, EVENT_SITE, .site = profile->sites.items[id]);
    set_muted(narrower, false);
    for (size_t id = 1; id < profile->processes.count; id++)
        sink_emit(writer, EVENT_PROCESS, .process = profile->processes.items[id]);
    for (size_t id = 1; id < profile->threads.count; id++)
        sink_emit(writer, EVENT_THREAD, .thread = profile->threads.items[id]);
    if (profile->mark_loss.zones || profile->mark_loss.marks)
        sink_emit(writer, EVENT_MARK_LOSS, .mark_loss = profile->mark_loss);
}

void vm_write_trace(struct json_writer *json, const char *key, const struct vm_client *client,
                    const struct source_profile *profile, int64_t from_ns, struct vm_trace *trace) {
    json_begin_array(json, key);
    struct narrower narrower = {.output = {write_piece},
                                .text = json->buffer,
                                .text_start = json->buffer->count,
                                .client = client,
                                .profile = profile->profile,
                                .incomplete = profile->incomplete,
                                .from_ns = from_ns,
                                .trace = trace};
    struct trace_writer *writer = trace_writer_create(
        &narrower.output, &(struct trace_options){.bare = true, .marks_only = true});
    narrower.writer = trace_writer_sink(writer);
    send_definitions(&narrower);
    for (uint32_t thread = 1; thread < narrower.profile->threads.count; thread++)
        take_thread(&narrower, thread);
    sink_emit(narrower.writer, EVENT_FLUSH); // EVENT_END would close the zones that go on.
    trace_writer_destroy(writer);
    array_deinit(&narrower.zones);
    json_end_array(json);
}
