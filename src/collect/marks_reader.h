// Reads one process's marks from its shared memory. Nothing in that memory is trusted.
#pragma once

#include "collect/cycle_clock.h"
#include "collect/tracker.h"
#include "wire/marks.h"

enum { MARK_BATCH = 2048 };

// What the readers of one recording share.
struct marks_context {
    struct tracker *tracker;
    struct cycle_clock clock;
    int64_t start_ns;
    struct intern_table site_keys;
    struct id_map sites_by_key;
    uint32_t site_count;
    uint32_t reader_count;
    // The marks that are on their way out. They are all of one thread.
    uint32_t batch_count;
    struct mark batch[MARK_BATCH];
    ARRAY(char) texts;
};

// The state of one slot, as far as its records have been read.
struct marks_stream {
    ARRAY(uint32_t) chunks; // Those that wait to be read, in order.
    bool in_chunk;
    uint32_t word;
    uint32_t clock;
    uint64_t time; // As the process counts it.
    int64_t time_ns;
    int64_t cpu_ns; // For the next record.

    pid_t tid, last_tid;
    bool has_records;
    uint32_t thread;   // Its id in events; 0 before its first chunk and after its end.
    ARRAY(bool) zones; // The open ones; true where we saw the beginning.
    uint32_t pauses;
    uint32_t context[CONTEXT_COUNT];
    ARRAY(uint8_t) blob;
};

struct marks_reader {
    struct marks_context *context;
    struct marks_view view;
    uint8_t bit;
    uint32_t number; // Among the readers of the recording, from 1.
    struct process *process;
    pid_t inner_pid;
    bool damaged;
    bool queued[MARKS_MAX_CHUNKS];
    ARRAY(struct marks_stream) streams; // By slot.
    ARRAY(struct event_site) sites;     // By name; only ids and kinds.
    uint64_t counters[COUNTER_COUNT];
    uint64_t dropped_zones, dropped_marks;
    size_t next_slot;
};

void marks_context_init(struct marks_context *context, struct tracker *tracker);
void marks_context_deinit(struct marks_context *context);

// Borrows the memory. `bit` is CHUNK_RECORDER or CHUNK_EMBEDDER.
void marks_reader_init(struct marks_reader *reader, struct marks_context *context,
                       struct marks_view view, uint8_t bit, struct process *process,
                       pid_t inner_pid);
void marks_reader_deinit(struct marks_reader *reader);

// Takes the records of generated code, which must come before the samples that they explain.
void marks_reader_drain_code(struct marks_reader *reader);

// Takes the threads' records up to the instant. Unless `everything` is set, it stops early while
// the output is congested, and the program drops what no longer fits.
void marks_reader_drain(struct marks_reader *reader, int64_t until_ns, bool everything);

// Takes all records, and ends the zones that are still open at `end_ns`.
void marks_reader_finish(struct marks_reader *reader, int64_t end_ns);

// Tells the process that nothing more will be read.
void marks_reader_leave(const struct marks_reader *reader);

// For the decoder.

// The site for one of the process's names, or null if there is no such name.
const struct event_site *marks_reader_site(struct marks_reader *reader, uint64_t name);
