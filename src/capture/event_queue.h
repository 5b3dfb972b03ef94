// Carries the collector's events to a second thread, which names addresses and feeds the sinks. So
// neither slow debug information nor a slow disk holds up the draining of rings.
#pragma once

#include "collect/stack_table.h"
#include "symbols/naming_sink.h"

struct event_queue;

struct event_queue *event_queue_create(struct naming_sink *naming);

// Waits until all events have been delivered.
void event_queue_destroy(struct event_queue *queue);

struct collector_output *event_queue_input(struct event_queue *queue);

// Delivers what has been queued so far on the calling thread. Only valid before the first submit.
void event_queue_deliver_here(struct event_queue *queue);

// Passes queued events on if any is urgent, and starts the thread the first time. Waits only while
// many megabytes are undelivered.
void event_queue_submit(struct event_queue *queue);

// Waits up to the time-out, and returns how many submitted addresses have no name yet. It is 0 only
// when everything has been delivered.
size_t event_queue_wait(struct event_queue *queue, int64_t timeout_ns);
