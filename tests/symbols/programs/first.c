// Inlined, cloned, split and discarded functions, for looking up rather than for running.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared.h"

static volatile unsigned input = 3;

#define TIMES_8(code) code code code code code code code code

void discarded(void) {
#ifdef LONG_DISCARDED // Longer than the distance from address 0 to live code, and slow to compile.
    TIMES_8(TIMES_8(TIMES_8(input = mix(input, input);)))
#else
    TIMES_8(input = mix(input, input);)
#endif
}

static __attribute__((noinline)) unsigned cloned(const unsigned *start, unsigned step) {
    unsigned sum = *start;
    for (unsigned i = 0; i < input; i += step)
        sum = mix(sum, i);
    return sum;
}

static __attribute__((cold, noinline)) void complain(unsigned value) {
    printf("%u\n", value);
}

__attribute__((noinline)) unsigned has_cold_part(unsigned value) {
    if (value == 12345) {
        complain(mix(value, input));
        abort();
    }
    return value + input;
}

int main(int count, char **arguments) {
    unsigned start = (unsigned)strlen(arguments[0]);
    return (int)(cloned(&start, 5) + has_cold_part(input) + other_unit((unsigned)count)) == 7;
}
