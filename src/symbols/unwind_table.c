#include "symbols/unwind_table.h"

#include <dwarf.h>

#include "symbols/dwarf/cursor.h"

enum { SEARCH_ENTRY_SIZE = 8, ENTRY_HEAD_SIZE = 128 };

void unwind_table_deinit(struct unwind_table *table) {
    id_map_deinit(&table->pointer_encodings);
    array_deinit(&table->eh_frame_ranges);
    array_deinit(&table->debug_frame_ranges);
}

static uint64_t read_number(const struct elf_file *file, struct cursor *cursor, uint8_t encoding) {
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        return cursor_unsigned(cursor, file->address_size);
    case DW_EH_PE_uleb128:
        return cursor_varint(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_signed_varint(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

// `address` is where the pointer is stored.
static uint64_t read_pointer(const struct elf_file *file, struct cursor *cursor, uint8_t encoding,
                             uint64_t address) {
    return read_number(file, cursor, encoding) +
           ((encoding & 0x70) == DW_EH_PE_pcrel ? address : 0);
}

static uint8_t read_pointer_encoding(const struct elf_file *file, uint64_t cie_address) {
    struct cursor cie = elf_file_read_address(file, cie_address, ENTRY_HEAD_SIZE);
    uint8_t offset_size;
    cursor_initial_length(&cie, &offset_size);
    cursor_u32(&cie);
    uint8_t version = cursor_u8(&cie);
    const char *augmentation = cursor_string(&cie);
    cursor_varint(&cie); // Code and data alignment, then the return address's register.
    cursor_varint(&cie);
    (void)(version == 1 ? cursor_u8(&cie) : cursor_varint(&cie));
    if (*augmentation == 'z')
        cursor_varint(&cie);
    for (; *augmentation && !cie.failed; augmentation++) {
        if (*augmentation == 'R')
            return cursor_u8(&cie);
        if (*augmentation == 'L')
            cursor_u8(&cie);
        if (*augmentation == 'P')
            read_number(file, &cie, cursor_u8(&cie));
    }
    return cie.failed ? DW_EH_PE_omit : DW_EH_PE_absptr;
}

static uint8_t pointer_encoding(struct unwind_table *table, uint64_t cie_address) {
    uint32_t known = id_map_get(&table->pointer_encodings, cie_address);
    if (!known) {
        known = 0x100U | read_pointer_encoding(table->file, cie_address);
        id_map_put(&table->pointer_encodings, cie_address, known);
    }
    return (uint8_t)known;
}

// Returns the entry's size, or 0 at the end. The range is empty unless it describes a function.
static uint64_t read_eh_entry(struct unwind_table *table, uint64_t address, struct range *range) {
    struct cursor entry = elf_file_read_address(table->file, address, ENTRY_HEAD_SIZE);
    uint64_t length = cursor_u32(&entry);
    uint32_t cie_distance = cursor_u32(&entry);
    *range = (struct range){0};
    if (entry.failed || !length)
        return 0;
    if (cie_distance) {
        uint8_t encoding = pointer_encoding(table, address + 4 - cie_distance);
        uint64_t start = read_pointer(table->file, &entry, encoding, address + 8);
        uint64_t size = read_number(table->file, &entry, encoding);
        if (!entry.failed)
            *range = (struct range){.start = start, .end = start + size};
    }
    return length + 4;
}

static void read_header(struct unwind_table *table) {
    if (table->header_read)
        return;
    table->header_read = true;
    const GElf_Phdr *segment = elf_file_segment(table->file, PT_GNU_EH_FRAME);
    if (!segment)
        return;
    struct cursor header = elf_file_read(table->file, segment->p_offset, segment->p_filesz);
    uint8_t version = cursor_u8(&header);
    uint8_t frame_encoding = cursor_u8(&header);
    uint8_t count_encoding = cursor_u8(&header);
    uint8_t entry_encoding = cursor_u8(&header);
    if (version != 1)
        return;
    table->header_address = segment->p_vaddr;
    table->eh_frame_address =
        read_pointer(table->file, &header, frame_encoding, segment->p_vaddr + 4);
    uint64_t count = (uint32_t)read_number(table->file, &header, count_encoding);
    struct cursor entries = cursor_split(&header, count * SEARCH_ENTRY_SIZE);
    if (count && !entries.failed && entry_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        table->search_table = entries;
}

static uint64_t search_field(const struct unwind_table *table, size_t entry, size_t field) {
    int32_t distance;
    memcpy(&distance, table->search_table.at + entry * SEARCH_ENTRY_SIZE + field * 4, 4);
    return table->header_address + (uint64_t)(int64_t)distance;
}

static bool search_header(struct unwind_table *table, uint64_t address, struct range *range) {
    size_t low = 0, high = cursor_left(&table->search_table) / SEARCH_ENTRY_SIZE;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (search_field(table, middle, 0) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && read_eh_entry(table, search_field(table, low - 1, 1), range) &&
           range->start <= address && address < range->end;
}

static void scan_eh_frame(struct unwind_table *table) {
    const struct elf_section *section = elf_file_section(table->file, ".eh_frame");
    uint64_t start = section ? section->header.sh_addr : table->eh_frame_address;
    uint64_t size = section ? section->header.sh_size : UINT64_MAX;
    if (!start)
        return;
    struct cursor all = elf_file_read_address(table->file, start, size);
    struct range range;
    for (uint64_t at = 0, step; at < cursor_left(&all); at += step) {
        if (!(step = read_eh_entry(table, start + at, &range)))
            break;
        range_map_add(&table->eh_frame_ranges, range.start, range.end, 0);
    }
    range_map_sort(&table->eh_frame_ranges);
}

static void scan_debug_frame(struct unwind_table *table) {
    struct section_reader reader =
        section_reader_for(table->file, elf_file_debug_section(table->file, ".debug_frame"));
    struct cursor all = section_read(&reader, 0, UINT64_MAX);
    while (cursor_left(&all)) {
        uint8_t offset_size;
        struct cursor entry = cursor_split(&all, cursor_initial_length(&all, &offset_size));
        bool is_cie = (uint32_t)cursor_unsigned(&entry, offset_size) == UINT32_MAX;
        uint64_t start = cursor_unsigned(&entry, table->file->address_size);
        uint64_t size = cursor_unsigned(&entry, table->file->address_size);
        if (!is_cie && !entry.failed && start) // Discarded functions start at 0.
            range_map_add(&table->debug_frame_ranges, start, start + size, 0);
    }
    range_map_sort(&table->debug_frame_ranges);
    section_reader_deinit(&reader);
}

bool unwind_table_find(struct unwind_table *table, uint64_t address, uint64_t *start,
                       uint64_t *end) {
    if (!table->file)
        return false;
    read_header(table);
    struct range searched;
    const struct range *range;
    if (table->search_table.at) {
        range = search_header(table, address, &searched) ? &searched : NULL;
    } else {
        if (!table->eh_frame_scanned)
            scan_eh_frame(table);
        table->eh_frame_scanned = true;
        range = range_map_find(&table->eh_frame_ranges, address);
    }
    if (!range) {
        if (!table->debug_frame_scanned)
            scan_debug_frame(table);
        table->debug_frame_scanned = true;
        range = range_map_find(&table->debug_frame_ranges, address);
    }
    if (range) {
        *start = range->start;
        *end = range->end;
    }
    return range;
}

void unwind_table_fetch(struct unwind_table *table) {
    read_header(table);
    const struct elf_section *section = elf_file_section(table->file, ".eh_frame");
    if (section)
        elf_file_read_section(table->file, section);
    else if (table->eh_frame_address)
        elf_file_read_address(table->file, table->eh_frame_address, UINT64_MAX);
}
