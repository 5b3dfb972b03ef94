#include "runtime/interpose.h"

#include <dlfcn.h>

// The linker marks the ends of the section.
extern struct next_function first_next[] __asm__("__start_hotwick_next");
extern struct next_function end_of_next[] __asm__("__stop_hotwick_next");

void *find_next(struct next_function *function) {
    int saved_errno = errno;
    function->address = dlsym(RTLD_NEXT, function->name);
    if (!function->address)
        dlerror(); // The program must not find an error that it did not cause.
    errno = saved_errno;
    return function->address;
}

void find_all_next(void) {
    for (struct next_function *function = first_next; function != end_of_next; function++)
        find_next(function);
}

// gcc's ASan aborts unless it is the first library. We replace nothing that it needs to be first
// for.
EXPORT(const char *, __asan_default_options, (void)) {
    return "verify_asan_link_order=0";
}
