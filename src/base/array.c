#include "base/array.h"

#include <string.h>

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
    size_t doubled = *capacity ? *capacity * 2 : 8;
    size_t grown = wanted > doubled ? wanted : doubled;
    items = xreallocarray(items, grown, item_size);
    *capacity = grown; // Only now, so that a failure leaves the array as it was.
    return items;
}

void array_zero_fill(void *items, size_t *count, size_t wanted, size_t item_size) {
    if (wanted <= *count)
        return;
    memset((char *)items + *count * item_size, 0, (wanted - *count) * item_size);
    *count = wanted;
}
