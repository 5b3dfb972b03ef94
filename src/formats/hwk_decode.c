#include "formats/hwk_decode.h"

#include "base/buffer.h"
#include "formats/hwk_layout.h"

struct stored_function {
    uint32_t row[FUNCTIONS_COLUMNS]; // Strings by id.
    uint64_t address;                // Of its latest location.
};

struct hwk_decoder {
    struct sink *sink;
    const char *fault; // The first. Values read after it are zero, and are never emitted.
    bool begun;
    struct hwk_progress progress;
    struct event_end end;
    int64_t start_ns, latest_ns;
    uint64_t total_weight_ns, total_lost;
    uint32_t modules, processes, threads, locations, stacks; // The highest id of each.
    struct buffer text;
    ARRAY(size_t) strings; // By id, offsets in `text`.
    ARRAY(struct stored_function) functions;
    ARRAY(struct event_frame) frames;
    struct hwk_history history;
};

static const char too_short[] = "a record is shorter than its fields";

static uint32_t fail(struct hwk_decoder *decoder, const char *fault) {
    if (!decoder->fault)
        decoder->fault = fault;
    return 0;
}

static inline uint64_t number(struct hwk_decoder *decoder, struct cursor *cursor) {
    if (cursor->at < cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    uint64_t value = cursor_varint(cursor);
    return cursor->failed ? fail(decoder, too_short) : value;
}

static uint32_t narrow(struct hwk_decoder *decoder, uint64_t value) {
    return value <= UINT32_MAX ? (uint32_t)value : fail(decoder, "a number is out of range");
}

static int64_t signed_number(struct hwk_decoder *decoder, struct cursor *cursor, int64_t low,
                             int64_t high) {
    int64_t value = (int64_t)hwk_unzigzag(number(decoder, cursor));
    return value >= low && value <= high ? value : fail(decoder, "a number is out of range");
}

static const char *text(struct hwk_decoder *decoder, struct cursor *cursor) {
    const char *value = cursor_string(cursor);
    if (cursor->failed)
        fail(decoder, too_short);
    else if ((const char *)cursor->at - value > HWK_MAX_STRING + 1)
        fail(decoder, "a string is longer than 65535 bytes");
    return value;
}

static inline uint32_t known_id(struct hwk_decoder *decoder, uint64_t id, size_t highest) {
    return id <= highest ? (uint32_t)id
                         : fail(decoder, "a record refers to something that was never defined");
}

// An id that is defined now: the next one, or an earlier one again.
static uint32_t define_id(struct hwk_decoder *decoder, uint64_t id, uint32_t *highest) {
    if (!id || id > (uint64_t)*highest + 1)
        return fail(decoder, "an id is out of sequence");
    if (id > HWK_MAX_ID)
        return fail(decoder, "there are more than 268,435,455 ids of one kind");
    if (id > *highest)
        *highest = (uint32_t)id;
    return (uint32_t)id;
}

static inline uint32_t reference(struct hwk_decoder *decoder, struct cursor *cursor, uint32_t *top,
                                 size_t highest) {
    uint64_t code = number(decoder, cursor);
    if (!(code & 1))
        return known_id(decoder, code / 2, highest);
    return *top = known_id(decoder, *top + code / 2 + 1, highest);
}

static inline uint32_t required(struct hwk_decoder *decoder, uint32_t id) {
    return id ? id : fail(decoder, "a record lacks a required id");
}

static inline void emit(struct hwk_decoder *decoder, const struct event *event) {
    if (!decoder->fault)
        decoder->sink->take(decoder->sink, event);
}

static void read_start(struct hwk_decoder *decoder, struct cursor *fields) {
    if (decoder->begun)
        fail(decoder, "the start record is not the first");
    struct event event = {.type = EVENT_START};
    event.start.engine = text(decoder, fields);
    event.start.command = text(decoder, fields);
    event.start.time_ns = signed_number(decoder, fields, 0, HWK_MAX_TIME);
    event.start.epoch_ns = signed_number(decoder, fields, 0, HWK_MAX_EPOCH);
    event.start.period_ns = signed_number(decoder, fields, 0, HWK_MAX_TIME);
    if (!decoder->fault)
        decoder->start_ns = decoder->latest_ns = event.start.time_ns;
    emit(decoder, &event);
}

static void read_end(struct hwk_decoder *decoder, struct cursor *fields) {
    decoder->end.time_ns = signed_number(decoder, fields, 0, HWK_MAX_TIME);
    decoder->end.user_ns = signed_number(decoder, fields, -1, HWK_MAX_TIME);
    decoder->end.system_ns = signed_number(decoder, fields, -1, HWK_MAX_TIME);
    decoder->end.exit_status = (int32_t)signed_number(decoder, fields, -1, INT32_MAX);
    decoder->progress.ended = !decoder->fault;
}

static void read_module(struct hwk_decoder *decoder, struct cursor *fields) {
    struct event event = {.type = EVENT_MODULE};
    event.module.id = define_id(decoder, decoder->modules + 1, &decoder->modules);
    event.module.path = text(decoder, fields);
    event.module.build_id = text(decoder, fields);
    if (event.module.build_id[strspn(event.module.build_id, "0123456789abcdef")])
        fail(decoder, "a build id is not hexadecimal");
    emit(decoder, &event);
}

static void read_process(struct hwk_decoder *decoder, struct cursor *fields) {
    struct event event = {.type = EVENT_PROCESS};
    uint32_t id = define_id(decoder, number(decoder, fields), &decoder->processes);
    event.process.id = id;
    event.process.parent = known_id(decoder, number(decoder, fields), id - 1); // So no cycles.
    event.process.pid = (int32_t)signed_number(decoder, fields, INT32_MIN, INT32_MAX);
    event.process.name = text(decoder, fields);
    emit(decoder, &event);
}

static void read_thread(struct hwk_decoder *decoder, struct cursor *fields) {
    struct event event = {.type = EVENT_THREAD};
    event.thread.id = define_id(decoder, number(decoder, fields), &decoder->threads);
    event.thread.process = known_id(decoder, number(decoder, fields), decoder->processes);
    event.thread.tid = (int32_t)signed_number(decoder, fields, INT32_MIN, INT32_MAX);
    event.thread.name = text(decoder, fields);
    emit(decoder, &event);
}

static void read_loss(struct hwk_decoder *decoder, struct cursor *fields) {
    uint64_t lost = number(decoder, fields);
    if (lost > HWK_MAX_TIME - decoder->total_lost)
        fail(decoder, "more than 2^60 samples are said to be lost");
    decoder->total_lost += lost;
    emit(decoder, &(struct event){.type = EVENT_LOSS, .lost_samples = lost});
}

static void read_note(struct hwk_decoder *decoder, struct cursor *fields) {
    struct event event = {.type = EVENT_NOTE};
    event.note.level = number(decoder, fields) == NOTE_INFO ? NOTE_INFO : NOTE_WARNING;
    event.note.code = text(decoder, fields);
    event.note.text = text(decoder, fields);
    emit(decoder, &event);
}

static void reset_stacks(struct hwk_decoder *decoder) {
    decoder->stacks = decoder->history.top_stack = 0;
    emit(decoder, &(struct event){.type = EVENT_STACK_RESET});
}

// Leaves string 0, which is empty, and function 0, which is none.
static void reset_names(struct hwk_decoder *decoder) {
    decoder->text.count = decoder->strings.count = decoder->functions.count = 0;
    array_extend(&decoder->text, 1);
    array_extend(&decoder->strings, 1);
    array_extend(&decoder->functions, 1);
    decoder->history.top_string = decoder->history.top_function = 0;
}

static const char *string_of(const struct hwk_decoder *decoder, uint32_t id) {
    return (const char *)decoder->text.items + decoder->strings.items[id];
}

static void read_string(struct hwk_decoder *decoder, struct cursor *columns) {
    const char *value = text(decoder, &columns[STRINGS_TEXT]);
    uint32_t highest = (uint32_t)decoder->strings.count - 1;
    define_id(decoder, highest + 1, &highest);
    array_push(&decoder->strings, decoder->text.count);
    buffer_add(&decoder->text, value, strlen(value) + 1);
}

static void read_function(struct hwk_decoder *decoder, struct cursor *columns) {
    struct stored_function function = {0};
    for (size_t i = 0; i < FUNCTIONS_COLUMNS; i++) {
        bool is_string = i == FUNCTIONS_NAME || i == FUNCTIONS_FILE || i == FUNCTIONS_DEOPT_REASON;
        function.row[i] = is_string ? reference(decoder, &columns[i], &decoder->history.top_string,
                                                decoder->strings.count - 1)
                                    : narrow(decoder, number(decoder, &columns[i]));
    }
    known_id(decoder, function.row[FUNCTIONS_MODULE], decoder->modules);
    if (function.row[FUNCTIONS_KIND] > FUNCTION_MARKER)
        function.row[FUNCTIONS_KIND] = FUNCTION_NAMED;
    uint32_t highest = (uint32_t)decoder->functions.count - 1;
    define_id(decoder, highest + 1, &highest);
    array_push(&decoder->functions, function);
}

// Appends to `frames`, and returns the frame's function.
static struct stored_function *read_frame(struct hwk_decoder *decoder, struct cursor *columns) {
    uint32_t id = reference(decoder, &columns[LOCATIONS_FRAME_FUNCTION],
                            &decoder->history.top_function, decoder->functions.count - 1);
    struct stored_function *function = &decoder->functions.items[required(decoder, id)];
    const uint32_t *row = function->row;
    uint64_t file = number(decoder, &columns[LOCATIONS_FRAME_FILE]);
    uint64_t line_step = hwk_unzigzag(number(decoder, &columns[LOCATIONS_FRAME_LINE]));
    struct event_frame frame = {
        .function = {.name = string_of(decoder, row[FUNCTIONS_NAME]),
                     .file = string_of(decoder, row[FUNCTIONS_FILE]),
                     .deopt_reason = string_of(decoder, row[FUNCTIONS_DEOPT_REASON]),
                     .line = row[FUNCTIONS_LINE],
                     .column = row[FUNCTIONS_COLUMN],
                     .script_id = row[FUNCTIONS_SCRIPT],
                     .module = row[FUNCTIONS_MODULE],
                     .kind = (enum function_kind)row[FUNCTIONS_KIND]},
        .file = string_of(decoder, file ? known_id(decoder, file - 1, decoder->strings.count - 1)
                                        : row[FUNCTIONS_FILE]),
        .line = narrow(decoder, row[FUNCTIONS_LINE] + line_step),
    };
    array_push(&decoder->frames, frame);
    return function;
}

static void read_location(struct hwk_decoder *decoder, struct cursor *columns) {
    struct hwk_history *history = &decoder->history;
    struct event_location location = {0};
    uint64_t id = history->location + hwk_unzigzag(number(decoder, &columns[LOCATIONS_ID]));
    location.id = history->location = define_id(decoder, id, &decoder->locations);
    location.module =
        known_id(decoder, number(decoder, &columns[LOCATIONS_MODULE]), decoder->modules);
    uint64_t count = number(decoder, &columns[LOCATIONS_FRAME_COUNT]);
    if (count > HWK_MAX_FRAMES)
        count = fail(decoder, "an address has more than 1024 frames");

    decoder->frames.count = 0;
    struct stored_function *outer = count ? read_frame(decoder, columns) : NULL;
    for (uint64_t i = 1; i < count; i++)
        read_frame(decoder, columns);
    location.frames = decoder->frames.items;
    location.frame_count = (uint32_t)count;

    uint64_t base = outer && outer->address ? outer->address : history->address;
    location.address = base + hwk_unzigzag(number(decoder, &columns[LOCATIONS_ADDRESS]));
    history->address = location.address;
    if (outer)
        outer->address = location.address;
    emit(decoder, &(struct event){.type = EVENT_LOCATION, .location = location});
}

static void read_stack(struct hwk_decoder *decoder, struct cursor *columns) {
    struct event_stack stack;
    uint64_t caller = number(decoder, &columns[STACKS_CALLER]);
    stack.caller = caller ? known_id(decoder, caller - 1, decoder->stacks) : decoder->stacks;
    stack.location =
        required(decoder, reference(decoder, &columns[STACKS_LOCATION],
                                    &decoder->history.top_location, decoder->locations));
    stack.id = define_id(decoder, decoder->stacks + 1, &decoder->stacks);
    emit(decoder, &(struct event){.type = EVENT_STACK, .stack = stack});
}

static inline void read_sample(struct hwk_decoder *decoder, struct cursor *columns) {
    uint64_t code = number(decoder, &columns[SAMPLES_THREAD]);
    uint32_t thread = known_id(decoder, code >> HWK_SAMPLE_KIND_BITS, decoder->threads);
    uint32_t kind = code & ((1 << HWK_SAMPLE_KIND_BITS) - 1);
    struct hwk_thread_history *last = &decoder->history.threads[thread % HWK_THREAD_SLOTS];
    last->weight_ns += hwk_unzigzag(number(decoder, &columns[SAMPLES_WEIGHT]));
    last->time_ns += last->weight_ns + hwk_unzigzag(number(decoder, &columns[SAMPLES_TIME]));
    uint32_t stack = required(decoder, reference(decoder, &columns[SAMPLES_STACK],
                                                 &decoder->history.top_stack, decoder->stacks));
    if (kind > SAMPLE_WAIT) {
        decoder->progress.skipped++;
        return;
    }
    if (last->time_ns > HWK_MAX_TIME)
        fail(decoder, "a sample's time is out of range");
    if (last->weight_ns > HWK_MAX_TIME - decoder->total_weight_ns)
        fail(decoder, "the samples add up to more than 36 years");
    if (decoder->fault)
        return;
    decoder->total_weight_ns += last->weight_ns;
    decoder->progress.samples++;
    if ((int64_t)last->time_ns > decoder->latest_ns)
        decoder->latest_ns = (int64_t)last->time_ns;

    struct event event; // Not zeroed: this is the hot path.
    event.type = EVENT_SAMPLE;
    event.sample =
        (struct sample){(int64_t)last->time_ns, (int64_t)last->weight_ns, stack, thread, kind};
    emit(decoder, &event);
}

static struct cursor sized(struct hwk_decoder *decoder, struct cursor *cursor) {
    uint64_t size = number(decoder, cursor);
    const uint8_t *bytes = cursor_take(cursor, size);
    return cursor_over(bytes, bytes ? size : fail(decoder, "a length reaches past its record"));
}

// Every row takes a byte or fails, so a false row count costs nothing.
static inline void read_table(struct hwk_decoder *decoder, struct cursor *fields,
                              size_t column_count,
                              void (*read_row)(struct hwk_decoder *, struct cursor *)) {
    uint64_t rows = number(decoder, fields);
    struct cursor columns[HWK_MAX_COLUMNS];
    for (size_t i = 0; i < column_count; i++)
        columns[i] = sized(decoder, fields);
    for (; rows && !decoder->fault; rows--)
        read_row(decoder, columns);
}

static void read_record(struct hwk_decoder *decoder, uint64_t kind, struct cursor *fields) {
    switch (kind) {
    case HWK_START:
        read_start(decoder, fields);
        break;
    case HWK_END:
        read_end(decoder, fields);
        break;
    case HWK_MODULE:
        read_module(decoder, fields);
        break;
    case HWK_PROCESS:
        read_process(decoder, fields);
        break;
    case HWK_THREAD:
        read_thread(decoder, fields);
        break;
    case HWK_LOSS:
        read_loss(decoder, fields);
        break;
    case HWK_NOTE:
        read_note(decoder, fields);
        break;
    case HWK_STACK_RESET:
        reset_stacks(decoder);
        break;
    case HWK_NAME_RESET:
        reset_names(decoder);
        break;
    case HWK_STRINGS:
        read_table(decoder, fields, STRINGS_COLUMNS, read_string);
        break;
    case HWK_FUNCTIONS:
        read_table(decoder, fields, FUNCTIONS_COLUMNS, read_function);
        break;
    case HWK_LOCATIONS:
        read_table(decoder, fields, LOCATIONS_COLUMNS, read_location);
        break;
    case HWK_STACKS:
        read_table(decoder, fields, STACKS_COLUMNS, read_stack);
        break;
    case HWK_SAMPLES:
        read_table(decoder, fields, SAMPLES_COLUMNS, read_sample);
        break;
    default:
        decoder->progress.skipped++;
        return;
    }
    decoder->begun = true;
}

const char *hwk_decoder_read(struct hwk_decoder *decoder, struct cursor records) {
    while (cursor_left(&records) && !decoder->fault) {
        uint64_t kind = number(decoder, &records);
        struct cursor fields = sized(decoder, &records);
        if (decoder->progress.ended)
            fail(decoder, "a record follows the end record");
        if (!decoder->fault)
            read_record(decoder, kind, &fields);
    }
    return decoder->fault;
}

struct hwk_progress hwk_decoder_progress(const struct hwk_decoder *decoder) {
    struct hwk_progress progress = decoder->progress;
    progress.elapsed_ns = decoder->latest_ns - decoder->start_ns;
    return progress;
}

void hwk_decoder_finish(struct hwk_decoder *decoder) {
    if (decoder->progress.ended)
        sink_emit(decoder->sink, EVENT_END, .end = decoder->end);
}

struct hwk_decoder *hwk_decoder_create(struct sink *sink) {
    struct hwk_decoder *decoder = xcalloc(1, sizeof *decoder);
    decoder->sink = sink;
    reset_names(decoder);
    return decoder;
}

void hwk_decoder_destroy(struct hwk_decoder *decoder) {
    if (!decoder)
        return;
    array_deinit(&decoder->text);
    array_deinit(&decoder->strings);
    array_deinit(&decoder->functions);
    array_deinit(&decoder->frames);
    free(decoder);
}
