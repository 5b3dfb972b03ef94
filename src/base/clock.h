// Every time in Hotwick is in nanoseconds, and every instant is on CLOCK_MONOTONIC.
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

// Negative when the clock cannot be read, as with the CPU clock of a process that has gone.
static inline int64_t clock_ns(clockid_t clock) {
    struct timespec time;
    return clock_gettime(clock, &time) ? -1 : time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline int64_t now_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

// 0 unless `to_ns` is the later. It cannot overflow, even from the start of an open window.
static inline uint64_t ns_between(int64_t from_ns, int64_t to_ns) {
    return to_ns > from_ns ? (uint64_t)to_ns - (uint64_t)from_ns : 0;
}

// Rounds a duration to the nearest microsecond.
static inline int64_t ns_to_us(int64_t ns) {
    return (ns + NS_PER_US / 2) / NS_PER_US;
}
