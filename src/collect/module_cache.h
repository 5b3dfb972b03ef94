// Every module of a recording, opened once however many processes map it.
#pragma once

#include "base/intern.h"
#include "collect/procfs.h"
#include "profile/event.h"
#include "unwind/unwind.h"

struct cached_module {
    struct module *module;
    struct rule_table rules;
    uint64_t path_inode;     // What its path led to when it was opened, or 0.
    bool is_runtime;         // Hotwick's own.
    uint32_t public_id;      // In events. 0 until a sample has touched it.
    struct id_map locations; // By address.
    int64_t cut_ns;          // The time of stacks that could not be followed out of it.
};

// A zeroed cache is empty. Its ids start at 1, and are those of code regions.
struct module_cache {
    ARRAY(struct cached_module *) modules;
    struct intern_table keys;
    struct id_map by_key;
    uint32_t vdso;
    bool gives_modules_away; // Those that have a public id are not its to destroy.
};

void module_cache_deinit(struct module_cache *cache);

static inline struct cached_module *module_cache_get(const struct module_cache *cache,
                                                     uint32_t id) {
    return cache->modules.items[id - 1];
}

// Takes over the module.
uint32_t module_cache_add(struct module_cache *cache, struct module *module);

// The region for one of a process's mappings. Generated code gets module 0.
struct code_region module_cache_region(struct module_cache *cache, pid_t pid,
                                       const struct code_mapping *mapping);

// The same for a mapping as the loader lists it: often by the name of a link, and with no inode.
struct code_region module_cache_listed_region(struct module_cache *cache, pid_t pid,
                                              const struct code_mapping *listed);

// By a mapping's path. A memory file may hold either a module or generated code.
bool is_generated_code(const char *path);
bool is_memory_file(const char *path);
