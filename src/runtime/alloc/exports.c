// The loader has no way to decline a symbol, but it passes over one whose value is 0.
#include <link.h>
#include <sys/mman.h>

#include "runtime/alloc/hooks.h"

extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

// glibc relocates these entries in place, and musl does not.
static uintptr_t dynamic_address(ElfW(Sxword) tag) {
    uintptr_t base = (uintptr_t)&own_header;
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr < base ? base + entry->d_un.d_ptr : entry->d_un.d_ptr;
    return 0;
}

static int protection_at(uintptr_t address) {
    uintptr_t base = (uintptr_t)&own_header;
    const ElfW(Phdr) *segment = (const void *)(base + own_header.e_phoff);
    for (int i = 0; i < own_header.e_phnum; i++, segment++)
        if (segment->p_type == PT_LOAD && address - base - segment->p_vaddr < segment->p_memsz)
            return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment->p_flags & PF_X ? PROT_EXEC : 0);
    return PROT_READ;
}

void withdraw_exports(bool (*unwanted)(const char *name)) {
    ElfW(Sym) *symbols = (void *)dynamic_address(DT_SYMTAB);
    const char *names = (const char *)dynamic_address(DT_STRTAB);
    const uint32_t *hash_table = (const uint32_t *)dynamic_address(DT_HASH);
    if (!symbols || !names || !hash_table)
        return;
    uint32_t count = hash_table[1];
    uintptr_t start = (uintptr_t)symbols & -(uintptr_t)CPU_PAGE_SIZE;
    size_t size = (uintptr_t)(symbols + count) - start;
    int protection = protection_at((uintptr_t)symbols);
    if (system_call(SYS_mprotect, start, size, protection | PROT_WRITE) < 0)
        return;
    for (uint32_t i = 0; i < count; i++)
        if (unwanted(names + symbols[i].st_name))
            symbols[i].st_value = 0;
    (void)system_call(SYS_mprotect, start, size, protection);
}
