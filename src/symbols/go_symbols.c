// Function names from the table that Go's runtime uses for its own tracebacks (Go 1.16 and later).
#include "symbols/symbol_table.h"

static const uint32_t MAGIC_1_16 = 0xfffffffa, MAGIC_1_18 = 0xfffffff0, MAGIC_1_20 = 0xfffffff1;

static const struct elf_section *go_table(const struct elf_file *file) {
    const struct elf_section *section = elf_file_section(file, ".gopclntab");
    return section ? section : elf_file_section(file, ".data.rel.ro.gopclntab");
}

bool elf_file_is_go(const struct elf_file *file) {
    return go_table(file) || elf_file_section(file, ".note.go.buildid");
}

// Where the header leaves it out, Go's code starts with .text unless a C linker put its own first.
static uint64_t default_text_start(const struct elf_file *file) {
    const struct elf_section *text = elf_file_section(file, ".text");
    return text && !elf_file_section(file, ".init") ? text->header.sh_addr : 0;
}

void symbol_table_add_go(struct symbol_table *table, const struct elf_file *file) {
    const struct elf_section *section = go_table(file);
    if (!section || table->string_count == SYMBOL_SOURCES_MAX)
        return;
    struct cursor all = elf_file_read_section(file, section), header = all;
    uint32_t magic = cursor_u32(&header);
    bool relative = magic == MAGIC_1_18 || magic == MAGIC_1_20;
    if (!relative && magic != MAGIC_1_16)
        return;
    size_t word = file->address_size, field = relative ? 4 : word;
    cursor_u32(&header);
    uint64_t count = cursor_unsigned(&header, word);
    cursor_take(&header, word);
    uint64_t text = relative ? cursor_unsigned(&header, word) : 0;
    if (relative && !text && !(text = default_text_start(file)))
        return;
    uint64_t names = cursor_unsigned(&header, word);
    cursor_take(&header, 3 * word);
    cursor_take(&all, cursor_unsigned(&header, word));

    uint8_t strings = table->string_count++;
    table->strings[strings] = section_reader_for(file, section);
    struct cursor index = all;
    uint64_t start = cursor_unsigned(&index, field);
    for (uint64_t i = 0; i < count; i++) {
        struct cursor function = all;
        cursor_take(&function, cursor_unsigned(&index, field) + field);
        uint64_t end = cursor_unsigned(&index, field);
        uint32_t name = (uint32_t)names + cursor_u32(&function);
        if (index.failed || function.failed) {
            table->damaged = true;
            return;
        }
        range_map_add(&table->sized, text + start, text + end, (uint32_t)table->entries.count);
        array_push(&table->entries,
                   (struct symbol_entry){.name = name, .strings = strings, .sized = true});
        start = end;
    }
}
