#include "collect/cycle_clock.h"

#include "base/clock.h"
#include "collect/procfs.h"
#include "wire/marks.h"

// A pair is off by some tens of nanoseconds, so a shorter line would have a poor slope.
#define SHORTEST_LINE NS_PER_MS

enum { READINGS_PER_PAIR = 4 };

bool cycles_are_trusted(void) {
    char source[32];
    return read_small_file(source, sizeof source,
                           "/sys/devices/system/clocksource/clocksource0/current_clocksource") &&
           strcmp(source, "tsc") == 0;
}

// The tightest of a few readings has not been interrupted.
static int64_t read_pair(uint64_t *cycles) {
    int64_t ns = 0, tightest_ns = INT64_MAX;
    for (int i = 0; i < READINGS_PER_PAIR; i++) {
        int64_t before_ns = now_ns();
        uint64_t reading = read_cycles();
        int64_t width_ns = now_ns() - before_ns;
        if (width_ns < tightest_ns) {
            tightest_ns = width_ns;
            ns = before_ns + width_ns / 2;
            *cycles = reading;
        }
    }
    return ns;
}

void cycle_clock_init(struct cycle_clock *clock) {
    *clock = (struct cycle_clock){0};
    clock->ns = read_pair(&clock->cycles);
}

// A counter that jumps back, as some do over a suspend, keeps its old slope.
void cycle_clock_add_pair(struct cycle_clock *clock, uint64_t cycles, int64_t ns) {
    int64_t elapsed = (int64_t)(cycles - clock->cycles);
    if (clock->scale && ns - clock->ns < SHORTEST_LINE)
        return;
    if (elapsed > 0)
        clock->scale = (int64_t)(((__int128)(ns - clock->ns) << 32) / elapsed);
    clock->cycles = cycles;
    clock->ns = ns;
}

void cycle_clock_update(struct cycle_clock *clock) {
    uint64_t cycles = 0;
    int64_t ns = read_pair(&cycles);
    cycle_clock_add_pair(clock, cycles, ns);
}
