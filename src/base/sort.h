// A stable sort for items that are mostly in order, or in a few ordered runs, as samples are. That
// takes about one comparison an item, where qsort takes twenty. For random items qsort is faster.
#pragma once

#include <stddef.h>

typedef int item_order(const void *left, const void *right, void *context);

void sort_runs(void *items, size_t count, size_t size, item_order *compare, void *context);

#define array_sort_runs(array, compare, context) \
    sort_runs((array)->items, (array)->count, sizeof *(array)->items, compare, context)
