// The perf events and rings of one recording.
//
// Each CPU has one ring for samples and another for mappings, names and threads, so that a flood of
// samples cannot push those out. Final counts have a third, because the kernel writes them from
// whichever CPU a thread ends on, and a ring is safe for only one writer at a time.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "collect/perf_access.h"
#include "collect/perf_ring.h"

struct perf_cpu {
    int number;
    struct perf_ring samples, changes, totals;
    int samples_owner, changes_owner, totals_owner; // The events that the rings are mapped from.
};

struct perf_events {
    struct perf_access access;
    int64_t period_ns;
    uint64_t ring_size;
    uint32_t stack_size;
    ARRAY(struct perf_cpu) cpus;

    ARRAY(int) descriptors;
    int poller; // Readable once a ring is half full.
};

// Makes the rings, as large as the locked-memory limit allows.
bool perf_events_init(struct perf_events *events, const struct perf_access *access,
                      int64_t period_ns, struct error *error);
void perf_events_deinit(struct perf_events *events);

// Follows the next program that a child of the calling thread executes, and its descendants.
bool perf_events_follow_children(struct perf_events *events, struct error *error);

// Follows a running thread and its descendants, from now on. Fails with errno set.
bool perf_events_follow_thread(struct perf_events *events, pid_t tid);

void perf_events_stop(const struct perf_events *events);
