#include "collect/marks_decode.h"

#include "base/clock.h"
#include "base/cursor.h"

// No record is from further ahead than this, so one that says so must not hold up the rest.
#define MOST_AHEAD NS_PER_S

void decode_flush(struct marks_reader *reader, const struct marks_stream *stream) {
    struct marks_context *context = reader->context;
    if (context->batch_count)
        sink_emit(context->tracker->sink, EVENT_MARKS,
                  .marks = {stream->thread, context->batch_count, context->batch,
                            context->texts.items, (uint32_t)context->texts.count});
    context->batch_count = 0;
    context->texts.count = 0;
}

static inline void emit(struct marks_reader *reader, const struct marks_stream *stream,
                        enum mark_kind kind, uint32_t site, int64_t value) {
    struct marks_context *context = reader->context;
    if (!stream->thread)
        return;
    context->batch[context->batch_count++] = (struct mark){stream->time_ns, {value}, site, kind};
    if (context->batch_count == MARK_BATCH)
        decode_flush(reader, stream);
}

static void close_zones(struct marks_reader *reader, struct marks_stream *stream, size_t remaining,
                        enum mark_kind how) {
    while (stream->zones.count > remaining)
        if (stream->zones.items[--stream->zones.count]) {
            emit(reader, stream, how, 0, 0);
            reader->dropped_zones += how == MARK_ZONE_DROPPED;
        }
}

static void set_pauses(struct marks_reader *reader, struct marks_stream *stream, uint32_t pauses) {
    for (; stream->pauses > pauses; stream->pauses--)
        emit(reader, stream, MARK_RESUME, 0, 0);
    for (; stream->pauses < pauses; stream->pauses++)
        emit(reader, stream, MARK_PAUSE, 0, 0);
}

static bool set_context(struct marks_reader *reader, struct marks_stream *stream, uint64_t which,
                        uint64_t name) {
    const struct event_site *site = name ? marks_reader_site(reader, name) : NULL;
    if (which >= CONTEXT_COUNT)
        return false;
    // A program may pass any number as a handle.
    bool fits = site && site->kind == (which == CONTEXT_ISOLATE ? SITE_ISOLATE : SITE_TAG);
    uint32_t id = fits ? site->id : 0;
    if (stream->context[which] != id)
        emit(reader, stream, (enum mark_kind)(MARK_ISOLATE + which), id, 0);
    stream->context[which] = id;
    return true;
}

void decode_thread_end(struct marks_reader *reader, struct marks_stream *stream, int64_t time_ns) {
    if (time_ns > stream->time_ns)
        stream->time_ns = time_ns;
    set_pauses(reader, stream, 0);
    close_zones(reader, stream, 0, MARK_ZONE_UNFINISHED);
    decode_flush(reader, stream);
    stream->thread = 0;
    stream->tid = 0;
    memset(stream->context, 0, sizeof stream->context);
}

static void become_thread(struct marks_reader *reader, struct marks_stream *stream, pid_t tid) {
    if (stream->tid == tid)
        return;
    decode_thread_end(reader, stream, 0);
    const struct thread *thread =
        process_thread_by_inner_tid(reader->process, reader->inner_pid, tid);
    stream->thread = thread ? thread->id : 0;
    stream->tid = tid;
    // The thread may have had another slot.
    array_each (&reader->streams, other)
        if (other != stream && other->last_tid == tid && other->time_ns > stream->time_ns)
            stream->time_ns = other->time_ns;
    stream->last_tid = tid;
}

void decode_context(struct marks_reader *reader, struct marks_stream *stream, pid_t tid,
                    const uint32_t context[CONTEXT_COUNT], int64_t time_ns) {
    become_thread(reader, stream, tid);
    if (time_ns > stream->time_ns)
        stream->time_ns = time_ns;
    for (unsigned which = 0; which < CONTEXT_COUNT; which++)
        set_context(reader, stream, which, context[which]);
}

// A process in a time namespace, or a damaged one, gives times that cannot be.
static inline int64_t to_ns(const struct marks_reader *reader, const struct marks_stream *stream,
                            uint64_t time) {
    const struct marks_context *context = reader->context;
    int64_t ns =
        stream->clock & CLOCK_CYCLES ? cycle_clock_ns(&context->clock, time) : (int64_t)time;
    if (__builtin_expect(ns > context->clock.ns + MOST_AHEAD && ns > now_ns(), 0))
        ns = context->tracker->now_ns;
    return ns > stream->time_ns ? ns : stream->time_ns;
}

bool decode_starts_after(const struct marks_reader *reader, const struct marks_chunk *header,
                         int64_t until_ns) {
    return to_ns(reader, &(struct marks_stream){.clock = header->clock}, header->time) > until_ns;
}

bool decode_chunk_start(struct marks_reader *reader, struct marks_stream *stream,
                        const struct marks_chunk *header) {
    if (header->depth > MARKS_MAX_DEPTH || header->kept_depth > header->depth || header->pauses > 1)
        return false;
    bool was_reading = stream->has_records && stream->tid == header->tid;
    become_thread(reader, stream, header->tid);
    stream->has_records = true;
    if (header->after_gap && was_reading) {
        close_zones(reader, stream, header->kept_depth, MARK_ZONE_DROPPED);
        emit(reader, stream, MARK_GAP, 0, 0);
        for (unsigned which = 0; which < CONTEXT_COUNT; which++)
            set_context(reader, stream, which, 0); // Unknown until it is restated.
    }
    if (header->after_gap)
        stream->blob.count = 0;
    stream->clock = header->clock;
    stream->time = header->time;
    stream->time_ns = to_ns(reader, stream, header->time);
    close_zones(reader, stream, header->depth, MARK_ZONE_DROPPED);
    array_extend(&stream->zones, header->depth);
    set_pauses(reader, stream, header->pauses);
    decode_context(reader, stream, header->tid, header->context, 0);
    return true;
}

static bool take_put(struct marks_reader *reader, struct marks_stream *stream,
                     enum record_kind record, uint64_t name, uint64_t value) {
    static const struct {
        enum record_kind record;
        enum site_kind site;
        enum mark_kind mark;
    } kinds[] = {
        {RECORD_PUT, SITE_FRAME, MARK_FRAME},
        {RECORD_PUT, SITE_COUNTER, MARK_COUNTER},
        {RECORD_PUT, SITE_INSTANT, MARK_INSTANT},
        {RECORD_PUT, SITE_SPAN, MARK_SPAN_BEGIN},
        {RECORD_SPAN_END, SITE_SPAN, MARK_SPAN_END},
        {RECORD_ISOLATE_CREATED, SITE_ISOLATE, MARK_ISOLATE_CREATED},
        {RECORD_ISOLATE_DESTROYED, SITE_ISOLATE, MARK_ISOLATE_DESTROYED},
    };
    const struct event_site *site = marks_reader_site(reader, name);
    for (size_t i = 0; site && i < COUNT_OF(kinds); i++)
        if (kinds[i].record == record && kinds[i].site == site->kind) {
            emit(reader, stream, kinds[i].mark, site->id, (int64_t)value);
            return true;
        }
    reader->dropped_marks++; // Its name did not fit the table.
    return true;
}

static bool in_seen_zone(const struct marks_stream *stream) {
    return stream->zones.count && array_last(&stream->zones);
}

static void take_text(struct marks_reader *reader, struct marks_stream *stream,
                      struct cursor text) {
    struct marks_context *context = reader->context;
    if (!in_seen_zone(stream) || !stream->thread)
        return;
    size_t offset = context->texts.count;
    for (uint8_t byte; context->texts.count - offset < MARKS_MAX_TEXT && (byte = cursor_u8(&text));)
        array_push(&context->texts, (char)byte);
    array_push(&context->texts, '\0');
    emit(reader, stream, MARK_TEXT, 0, (int64_t)offset);
}

// The bytes are copied first, so that whoever takes them can rely on what it has checked.
static bool take_blob(struct marks_reader *reader, struct marks_stream *stream,
                      enum record_kind kind, const _Atomic uint64_t *words, size_t count) {
    uint64_t size = count ? marks_load(words) : UINT64_MAX;
    if (!count || size > (count - 1) * sizeof(uint64_t) ||
        stream->blob.count + size > MARKS_MAX_BLOB)
        return false;
    array_reserve(&stream->blob, stream->blob.count + size + 1);
    memcpy(stream->blob.items + stream->blob.count, (const void *)(words + 1), size);
    stream->blob.count += size;
    if (kind == RECORD_PART)
        return true;
    struct cursor bytes = cursor_over(stream->blob.items, stream->blob.count);
    stream->blob.count = 0;
    switch (kind) {
    case RECORD_TEXT:
        take_text(reader, stream, bytes);
        return true;
    default:
        return false;
    }
}

static bool take_other(struct marks_reader *reader, struct marks_stream *stream,
                       enum record_kind kind, const _Atomic uint64_t *words, size_t count,
                       int64_t previous_ns) {
    uint64_t first = count > 0 ? marks_load(words) : 0,
             second = count > 1 ? marks_load(words + 1) : 0;
    int64_t cpu_ns = stream->cpu_ns, time_ns = stream->time_ns;
    stream->cpu_ns = 0;
    switch (kind) {
    case RECORD_TIME:
        stream->time = first;
        stream->cpu_ns = cpu_ns;
        return true;
    case RECORD_CPU:
        stream->cpu_ns = (int64_t)first;
        return first < UINT64_C(1) << 60;
    case RECORD_ABANDON: // The last that is known of them.
        stream->time_ns = previous_ns;
        close_zones(reader, stream, first, MARK_ZONE_ABANDONED);
        stream->time_ns = time_ns;
        return true;
    case RECORD_PAUSE:
        emit(reader, stream, MARK_PAUSE, 0, cpu_ns);
        return ++stream->pauses <= 2; // The program's, and one for upkeep.
    case RECORD_RESUME:
        if (stream->pauses)
            emit(reader, stream, MARK_RESUME, 0, cpu_ns);
        stream->pauses -= stream->pauses > 0;
        return true;
    case RECORD_NUMBER:
        if (in_seen_zone(stream))
            emit(reader, stream, MARK_NUMBER, 0, (int64_t)first);
        return true;
    case RECORD_PUT:
    case RECORD_SPAN_END:
    case RECORD_ISOLATE_CREATED:
    case RECORD_ISOLATE_DESTROYED:
        return take_put(reader, stream, kind, first, second);
    case RECORD_CONTEXT:
        return set_context(reader, stream, first, second);
    case RECORD_THREAD_END:
        decode_thread_end(reader, stream, 0);
        return true;
    default:
        return take_blob(reader, stream, kind, words, count);
    }
}

static inline bool take_begin(struct marks_reader *reader, struct marks_stream *stream,
                              uint32_t name) {
    bool known = name < reader->sites.count && reader->sites.items[name].id;
    const struct event_site *site =
        known ? &reader->sites.items[name] : marks_reader_site(reader, name);
    if (!site || site->kind > SITE_METHOD || stream->zones.count >= MARKS_MAX_DEPTH)
        return false;
    array_push(&stream->zones, true);
    emit(reader, stream, MARK_ZONE_BEGIN, site->id, stream->cpu_ns);
    stream->cpu_ns = 0;
    return true;
}

static inline bool take_end(struct marks_reader *reader, struct marks_stream *stream,
                            uint32_t remaining) {
    if (stream->zones.count != (size_t)remaining + 1)
        return false;
    if (stream->zones.items[--stream->zones.count])
        emit(reader, stream, MARK_ZONE_END, 0, stream->cpu_ns);
    stream->cpu_ns = 0;
    return true;
}

enum decode_result decode_records(struct marks_reader *reader, struct marks_stream *stream,
                                  const struct marks_chunk *chunk, int64_t until_ns) {
    for (uint64_t word;
         stream->word < MARKS_CHUNK_WORDS && (word = marks_load(&chunk->words[stream->word]));) {
        uint64_t time = stream->time + (word >> WORD_TIME_SHIFT);
        int64_t time_ns = to_ns(reader, stream, time), previous_ns = stream->time_ns;
        if (time_ns > until_ns)
            return DECODE_TOO_LATE;
        stream->time = time;
        stream->time_ns = time_ns;
        uint32_t argument = marks_word_argument(word), count = argument >> WORD_KIND_BITS;
        const _Atomic uint64_t *rest = &chunk->words[++stream->word];
        bool valid = false;
        if (word % 4 == WORD_BEGIN) {
            valid = take_begin(reader, stream, argument);
        } else if (word % 4 == WORD_END) {
            valid = take_end(reader, stream, argument);
        } else if (word % 4 == WORD_OTHER && count <= MARKS_CHUNK_WORDS - stream->word) {
            stream->word += count;
            valid = take_other(reader, stream, argument % (1 << WORD_KIND_BITS), rest, count,
                               previous_ns);
        }
        if (!valid)
            return DECODE_DAMAGED;
    }
    return DECODE_EXHAUSTED;
}
