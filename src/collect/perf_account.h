// Explains the CPU time that perf's samples leave out.
//
// A thread has one counter on each CPU, and a sample is due whenever one of them completes a
// period. So a count that jumps by several periods shows samples that were due and did not arrive.
// They were lost if the ring was full; if not, they fell in the kernel, where we may not look.
#pragma once

#include "collect/perf_events.h"
#include "collect/tracker.h"

struct perf_gap {
    struct thread *thread;
    enum marker marker;
    int64_t time_ns, weight_ns;
};

struct perf_loss {
    uint64_t number; // Counts up from 1.
    int64_t until_ns;
};

struct perf_account {
    const struct perf_events *events;
    struct perf_loss *losses; // The latest on each CPU.
    int64_t tick_ns;
    ARRAY(struct perf_gap) gaps;
};

void perf_account_init(struct perf_account *account, const struct perf_events *events);
void perf_account_deinit(struct perf_account *account);

// False for a duplicate: a thread born while we attach may be followed by two events. `cpu` is an
// index in the events' array.
bool perf_account_sample(struct perf_account *account, struct thread *thread, size_t cpu,
                         uint64_t event_id, uint64_t count, int64_t time_ns);

// The CPU's ring had no room after its latest sample.
void perf_account_loss(struct perf_account *account, size_t cpu, int64_t until_ns);

// Gives out the gaps found so far. Must come before any thread is removed.
void perf_account_flush(struct perf_account *account);

// A thread's account is settled by the last of its final counts, one from each CPU.
void perf_account_final_count(struct perf_account *account, struct thread *thread, size_t cpu,
                              uint64_t count, int64_t time_ns);

// The same for a thread that still runs, from its CPU clock.
void perf_account_close_by_clock(struct perf_account *account, struct thread *thread,
                                 int64_t time_ns);

// Gives out what the clock of a thread that is still followed shows beyond its unfinished periods.
void perf_account_catch_up(struct perf_account *account, struct thread *thread, int64_t cpu_ns,
                           int64_t time_ns);
