// Wrapping libc functions. A wrapper must work before the runtime has started, and when it is off.
#pragma once

#include "runtime/handler/state.h"

struct next_function {
    const char *name;
    void *_Atomic address;
};

// The definition that ours hides. All are looked up at start-up, since dlsym is not signal-safe.
void *find_next(struct next_function *function);
void find_all_next(void);

#define EXPORT(type, name, parameters) \
    __attribute__((visibility("default"))) type wrap_##name parameters __asm__(#name); \
    type wrap_##name parameters

// Begins the definition of an exported `name`, whose body can call NEXT(name).
#define WRAP(type, name, parameters) \
    typedef type(*next_type_##name) parameters; \
    static struct next_function next_##name \
        __attribute__((used, section("hotwick_next"), aligned(16))) = {#name, NULL}; \
    EXPORT(type, name, parameters)

#define NEXT(name) \
    ((next_type_##name)(next_##name.address ? next_##name.address : find_next(&next_##name)))
