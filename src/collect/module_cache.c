#include "collect/module_cache.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/text.h"
#include "profile/profile.h"

void module_cache_deinit(struct module_cache *cache) {
    array_each (&cache->modules, entry) {
        rule_table_deinit(&(*entry)->rules);
        id_map_deinit(&(*entry)->locations);
        if (!cache->gives_modules_away || !(*entry)->public_id)
            module_destroy((*entry)->module);
        free(*entry);
    }
    array_deinit(&cache->modules);
    intern_table_deinit(&cache->keys);
    id_map_deinit(&cache->by_key);
}

uint32_t module_cache_add(struct module_cache *cache, struct module *module) {
    struct cached_module *entry = xcalloc(1, sizeof *entry);
    entry->module = module;
    entry->is_runtime = starts_with(path_basename(module_path(module)), "libhotwick-");
    rule_table_init(&entry->rules, module);
    array_push(&cache->modules, entry);
    return (uint32_t)cache->modules.count;
}

// Every 64-bit process has the same vDSO as we have. Its section headers come last.
static uint32_t find_vdso(struct module_cache *cache) {
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!cache->vdso && image) {
        size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
        cache->vdso = module_cache_add(cache, module_from_image("[vdso]", image, size));
    }
    return cache->vdso;
}

bool is_memory_file(const char *path) {
    return starts_with(path, "/memfd:");
}

bool is_generated_code(const char *path) {
    return *path != '/' || starts_with(path, "//") || starts_with(path, "/dev/zero") ||
           starts_with(path, "/anon_hugepage");
}

static char *without_deleted_mark(const char *path) {
    static const char mark[] = " (deleted)";
    char *copy = xstrdup(path);
    size_t length = strlen(copy), mark_length = sizeof mark - 1;
    if (length > mark_length && strcmp(copy + length - mark_length, mark) == 0)
        copy[length - mark_length] = '\0';
    return copy;
}

static uint64_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

// The kernel names a file without links, so both engines give a module the same name.
static struct module *open_module(struct module_hint hint) {
    AUTO_FREE char *resolved = xrealpath(hint.path);
    if (resolved && strcmp(resolved, hint.path) != 0) {
        struct module_hint direct = hint;
        direct.path = resolved;
        struct module *module = module_open(&direct);
        if (!module_problem(module))
            return module;
        module_destroy(module);
    }
    return module_open(&hint);
}

// A build id covers the code but not the names, so a file that is replaced may keep its id.
static bool still_holds(const struct module_cache *cache, uint32_t id, uint64_t path_inode) {
    const struct cached_module *entry = id ? module_cache_get(cache, id) : NULL;
    return entry && (!path_inode || path_inode == entry->path_inode) &&
           module_is_current(entry->module);
}

// Sources spell one file's path in different ways, and it must stay one module.
static uint32_t add_unless_known(struct module_cache *cache, struct module *module,
                                 uint64_t path_inode) {
    AUTO_FREE char *identity = xasprintf("=%s%s", module_build_id(module), module_path(module));
    bool identified = *module_build_id(module) && !module_problem(module);
    uint32_t key = identified ? intern_string(&cache->keys, identity) : 0;
    uint32_t id = id_map_get(&cache->by_key, key);
    if (still_holds(cache, id, path_inode)) {
        module_destroy(module);
        return id;
    }
    id = module_cache_add(cache, module);
    module_cache_get(cache, id)->path_inode = path_inode;
    if (identified)
        id_map_put(&cache->by_key, key, id);
    return id;
}

static uint32_t find_file(struct module_cache *cache, pid_t pid,
                          const struct code_mapping *mapping) {
    AUTO_FREE char *path = without_deleted_mark(mapping->path);
    bool has_build_id = mapping->build_id && *mapping->build_id;
    AUTO_FREE char *key_text = has_build_id ? xasprintf("b%s%s", mapping->build_id, path)
                                            : xasprintf("i%" PRIu64 "%s", mapping->inode, path);
    uint32_t key = intern_string(&cache->keys, key_text), id = id_map_get(&cache->by_key, key);
    uint64_t path_inode = inode_of(path);
    if (still_holds(cache, id, has_build_id ? path_inode : 0))
        return id;

    struct module *module = open_module((struct module_hint){
        path, mapping->build_id, mapping->inode, procfs_usable() ? procfs_living_thread(pid) : 0,
        mapping->start, mapping->end});
    if (id && has_build_id && module_problem(module)) { // What we have of it is all there is.
        module_destroy(module);
        module_cache_get(cache, id)->path_inode = path_inode;
        return id;
    }
    id = add_unless_known(cache, module, path_inode);
    id_map_put(&cache->by_key, key, id);
    return id;
}

struct code_region module_cache_region(struct module_cache *cache, pid_t pid,
                                       const struct code_mapping *mapping) {
    struct code_region region = {.start = mapping->start, .end = mapping->end};
    bool is_vdso =
        strcmp(mapping->path, "[vdso]") == 0 || strcmp(mapping->path, "linux-vdso.so.1") == 0;
    if (is_vdso && mapping->start > UINT32_MAX)
        region.module = find_vdso(cache);
    else if (!is_generated_code(mapping->path))
        region.module = find_file(cache, pid, mapping);
    if (!region.module)
        return region;

    struct cached_module *entry = module_cache_get(cache, region.module);
    uint64_t address;
    if (module_address_of_offset(entry->module, mapping->offset, &address))
        region.rules = &entry->rules;
    else if (is_memory_file(mapping->path)) // A JIT that keeps writing and running apart.
        return (struct code_region){.start = mapping->start, .end = mapping->end};
    else
        address = mapping->offset;
    region.bias = mapping->start - address;
    return region;
}

struct inode_search {
    struct code_mapping *mapping;
    const char *file_name;
};

static void take_inode(void *context, const struct code_mapping *seen) {
    const struct inode_search *search = context;
    AUTO_FREE char *path = without_deleted_mark(seen->path);
    if (search->mapping->start - seen->start < seen->end - seen->start &&
        strcmp(path_basename(path), search->file_name) == 0)
        search->mapping->inode = seen->inode;
}

// Without a build id, only the inode tells one build from the next. /proc has it while the file is
// mapped; after that, the file that has the name now is the best guess.
struct code_region module_cache_listed_region(struct module_cache *cache, pid_t pid,
                                              const struct code_mapping *listed) {
    struct code_mapping mapping = *listed;
    if (!*mapping.build_id && *mapping.path == '/') {
        mapping.inode = inode_of(mapping.path);
        AUTO_FREE char *resolved = xrealpath(mapping.path);
        struct inode_search search = {&mapping, path_basename(resolved ? resolved : mapping.path)};
        procfs_code_mappings(pid, take_inode, &search);
    }
    return module_cache_region(cache, pid, &mapping);
}
