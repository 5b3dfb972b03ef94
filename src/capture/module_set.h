// The open modules of a recording of this process. They outlive the recording, and the loaded code,
// for as long as a profile still has to be named.
#pragma once

#include <stdatomic.h>

#include "base/array.h"
#include "symbols/module.h"

struct module_set {
    atomic_uint holders;
    ARRAY(struct module *) modules; // By id. Guarded by the recording's lock.
};

static inline struct module_set *module_set_hold(struct module_set *set) {
    set->holders++;
    return set;
}

static inline struct module_set *module_set_create(void) {
    return module_set_hold(xcalloc(1, sizeof(struct module_set)));
}

static inline void module_set_release(struct module_set *set) {
    if (!set || --set->holders)
        return;
    array_each (&set->modules, module)
        module_destroy(*module);
    array_deinit(&set->modules);
    free(set);
}
