// Finds the files that hold a module's debug information, and refuses those of other builds.
#pragma once

#include "symbols/debuginfod.h"
#include "symbols/module_private.h"
#include "symbols/options.h"

// Set the first three members and zero the rest.
struct debug_search {
    struct module *module;
    const struct symbol_options *options;
    struct debuginfod *debuginfod; // Null unless asked for.
    // For notes: the first file that was of another build, unreadable, or named and not found.
    char *refused, *damaged, *missing;
};

void debug_search_deinit(struct debug_search *search);

// Each returns a file for the caller to destroy, or null.

// The separate debug file. One that has only symbols is taken for want of one with DWARF.
struct elf_file *debug_search_file(struct debug_search *search);
// The same, but only below the module's root and with no checksum computed, which is quick.
struct elf_file *debug_search_in_root(struct module *module);
// A copy of the module's own file, stripped or not, with its build id.
struct elf_file *debug_search_original(struct debug_search *search);
// The file that dwz made for `debug_file` and others to share.
struct elf_file *debug_search_supplement(struct debug_search *search,
                                         const struct elf_file *debug_file);
// The symbols that MiniDebugInfo keeps in .gnu_debugdata.
struct elf_file *debug_search_embedded(struct debug_search *search);

typedef ARRAY(char *) path_list;
// Ignores a path that the list has.
void path_list_add(path_list *paths, const char *format, ...) PRINTF_LIKE(2);
void path_list_deinit(path_list *paths);

// Adds the places where a file may be that `debug_file` calls `name`.
void debug_search_companions(const struct debug_search *search, const struct elf_file *debug_file,
                             const char *name, path_list *paths);

void keep_first_path(char **kept, const char *path);
