// An executable or library that a profiled process has mapped.
//
// The file is mapped when the module is opened, so deleting or replacing it later does no harm, and
// no descriptor is held. One thread may unwind with a module while another names its addresses.
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// What is known about the mapped file. A file that contradicts it is refused. Zero is unknown.
struct module_hint {
    const char *path;     // As the process sees it.
    const char *build_id; // Lower-case hexadecimal.
    uint64_t inode;       // Compared only where there is no build id.
    pid_t pid;            // A process that maps it, to reach deleted files and other mount trees.
    uint64_t start, end;  // One of its mappings in that process.
};

struct module;

// Never null. Where the file cannot be had, the module has only what the hint gave.
struct module *module_open(const struct module_hint *hint);
// For the vDSO. Copies the image.
struct module *module_from_image(const char *name, const void *image, size_t size);
void module_destroy(struct module *module);

const char *module_path(const struct module *module);
const char *module_build_id(const struct module *module); // "" if it has none.
// Why the file cannot be used, as in "was replaced by another build", or null.
const char *module_problem(const struct module *module);

// The ELF address of the code at a file offset, which may lie in the page before its segment.
bool module_address_of_offset(const struct module *module, uint64_t offset, uint64_t *address);

// The bytes of executable segments from `address` on, or null. Any thread may call this.
const uint8_t *module_code(const struct module *module, uint64_t address, size_t *available);

// The rest is for the unwinding thread alone.

// A handle that naming does not share. Null without a file.
Elf *module_unwind_elf(struct module *module);
