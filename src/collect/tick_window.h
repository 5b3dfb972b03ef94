// Weighs the samples of one thread under the signal engine.
//
// Timers fire on kernel ticks. Giving each sample the CPU time since the last would shortchange
// whatever runs first after a wake-up, while counting ticks is fair but only right on average. So
// samples wait in a short window, and then share its exact CPU time by their tick counts.
#pragma once

#include "collect/tracker.h"

enum { TICK_WINDOW_SIZE = 64 };

struct tick_share {
    int64_t time_ns;
    int64_t ticks_ns;
    uint32_t stack;
    enum sample_kind kind;
    bool held_up; // It stands for time in which the signal was blocked.
};

// A zeroed window is empty.
struct tick_window {
    int64_t cpu_ns;       // The thread's clock at the latest share, or -1.
    int64_t unsampled_ns; // In all windows so far.
    size_t count;
    struct tick_share shares[TICK_WINDOW_SIZE];
};

// The window must have room.
void tick_window_add(struct tick_window *window, struct tick_share share);

// Gives out the samples, and returns the CPU time that they could not speak for. `period_ns` is the
// usual CPU time between two of them.
int64_t tick_window_release(struct tick_window *window, struct thread *thread, int64_t period_ns);
