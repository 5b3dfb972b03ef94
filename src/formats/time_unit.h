// The units of time that pprof and speedscope files name.
#pragma once

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

// Nanoseconds in one, or 0 if it is no unit of time.
static inline int64_t time_unit_ns(const char *unit) {
    static const struct {
        const char *plural, *symbol;
        int64_t ns;
    } units[] = {{"nanoseconds", "ns", 1},
                 {"microseconds", "us", NS_PER_US},
                 {"milliseconds", "ms", NS_PER_MS},
                 {"seconds", "s", NS_PER_S}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(unit, units[i].plural) == 0 || strcmp(unit, units[i].symbol) == 0)
            return units[i].ns;
    return 0;
}
