// Allocations from pools and collected heaps. The runtime does the sampling.
#include <stdatomic.h>

#include "api/library.h"

// Null until there is a class, before which no block can matter.
static const struct runtime_control *_Atomic class_control;

hwk_class hwk_class_create(const char *name) {
    hwk_class made = api_define(NAME_CLASS, "a class", name);
    if (made)
        class_control = api_control();
    return made;
}

void hwk_allocated(hwk_class of_class, const void *block, size_t size) {
    const struct runtime_control *control = class_control;
    if (control && of_class && block)
        control->allocated(of_class, block, size, __builtin_return_address(0));
}

void hwk_moved(const void *block, const void *new_block) {
    const struct runtime_control *control = class_control;
    if (control)
        control->moved(block, new_block);
}

void hwk_freed(const void *block) {
    const struct runtime_control *control = class_control;
    if (control)
        control->freed(block);
}
