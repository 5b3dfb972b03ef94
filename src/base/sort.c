#include "base/sort.h"

#include <stdbool.h>
#include <string.h>

#include "base/memory.h"

struct sorter {
    size_t size;
    item_order *compare;
    void *context;
    char *spare; // Has room for the left half of any merge.
};

// How many leading items compare below `bound` with the key. It doubles its step, then halves it.
static size_t count_leading(const struct sorter *sorter, const char *items, size_t count,
                            const char *key, int bound) {
    size_t known = 0, step = 1;
    for (bool growing = true; step; step = growing ? step * 2 : step / 2) {
        if (known + step <= count && sorter->compare(items + (known + step - 1) * sorter->size, key,
                                                     sorter->context) < bound)
            known += step;
        else
            growing = false;
    }
    return known;
}

static void merge(const struct sorter *sorter, char *out, size_t left_count, size_t right_count) {
    size_t size = sorter->size;
    const char *right = out + left_count * size;
    if (sorter->compare(right - size, right, sorter->context) <= 0)
        return;
    const char *left = memcpy(sorter->spare, out, left_count * size);
    while (left_count) {
        size_t taken = right_count ? count_leading(sorter, left, left_count, right, 1) : left_count;
        out = mempcpy(out, left, taken * size);
        left += taken * size;
        left_count -= taken;
        if (!left_count || !right_count)
            break;
        // The first is known to come next. Taking it unasked also outlasts an inconsistent order.
        taken = 1 + count_leading(sorter, right + size, right_count - 1, left, 0);
        memmove(out, right, taken * size);
        out += taken * size;
        right += taken * size;
        right_count -= taken;
    }
}

void sort_runs(void *items, size_t count, size_t size, item_order *compare, void *context) {
    if (count < 2)
        return;
    AUTO_FREE char *spare = xreallocarray(NULL, count, size);
    struct sorter sorter = {size, compare, context, spare};
    for (size_t width = 1; width < count; width *= 2)
        for (size_t first = 0; first + width < count; first += 2 * width) {
            size_t rest = count - first - width;
            merge(&sorter, (char *)items + first * size, width, rest < width ? rest : width);
        }
}
