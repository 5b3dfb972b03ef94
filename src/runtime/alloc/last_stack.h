// Where samples are dense, most of a stack is as it was at the thread's last one. Only the rest is
// sent.
#pragma once

#include "runtime/marks/marks.h"
#include "wire/allocations.h"

#pragma GCC visibility push(hidden)

// Writes a RECORD_ALLOCATION for a thread that has been entered. False if it was lost.
bool write_changed_stack(struct marking_thread *thread, struct wire_allocation *allocation,
                         struct blob_part stack, enum urgency urgency);

#pragma GCC visibility pop
