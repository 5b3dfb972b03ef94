// Turns readings of the CPU's cycle counter into CLOCK_MONOTONIC, from pairs read regularly.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cycle_clock {
    uint64_t cycles; // The latest pair.
    int64_t ns;
    int64_t scale; // Nanoseconds per cycle, times 2^32.
};

// Whether the kernel keeps its own time by that counter, so it is steady and equal on all CPUs.
bool cycles_are_trusted(void);

void cycle_clock_init(struct cycle_clock *clock);

// Reads another pair, and follows the line through the last two.
void cycle_clock_update(struct cycle_clock *clock);
void cycle_clock_add_pair(struct cycle_clock *clock, uint64_t cycles, int64_t ns);

static inline int64_t cycle_clock_ns(const struct cycle_clock *clock, uint64_t cycles) {
    __int128 offset = (__int128)(int64_t)(cycles - clock->cycles) * clock->scale >> 32;
    return (int64_t)((uint64_t)clock->ns + (uint64_t)offset);
}
