// Split DWARF: finds the unit that a skeleton stands for, in a .dwp package or a .dwo file.
#pragma once

#include "symbols/debug_search.h"
#include "symbols/dwarf/unit.h"

struct split_file {
    struct elf_file *elf;
    struct dwarf_file *dwarf;
    struct section_reader index; // Of a package.
};

// A zeroed set is empty.
struct split_files {
    ARRAY(struct split_file) packages, objects;
    bool packages_sought;
};

void split_files_deinit(struct split_files *files);

// The unit that holds the entries: `unit` itself unless it is a skeleton whose other half is found.
struct unit *split_files_resolve(struct split_files *files, struct debug_search *search,
                                 struct unit *unit);
