// Reaches the header by another path than first.c does.
#include "../programs/shared.h"

__attribute__((noinline)) unsigned other_unit(unsigned count) {
    unsigned sum = 0;
    for (volatile unsigned i = 0; i < count; i++)
        sum = mix(sum, i);
    return sum;
}
