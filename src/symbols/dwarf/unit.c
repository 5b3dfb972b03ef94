#include "symbols/dwarf/unit.h"

#include <dwarf.h>
#include <stdio.h>
#include <sys/param.h>

#include "symbols/dwarf/lines.h"
#include "symbols/dwarf/scopes.h"

enum { LENGTH_MAX_SIZE = 12, USUAL_ROOT_SIZE = 256 };

struct dwarf_file *dwarf_file_create(struct dwarf_shared *shared, const struct elf_file *elf,
                                     bool split) {
    static const char *const names[DEBUG_SECTION_COUNT] = {
        [DEBUG_INFO] = "info",         [DEBUG_ABBREV] = "abbrev",
        [DEBUG_STR] = "str",           [DEBUG_STR_OFFSETS] = "str_offsets",
        [DEBUG_RNGLISTS] = "rnglists", [DEBUG_RANGES] = "ranges",
        [DEBUG_ADDR] = "addr",         [DEBUG_LINE] = "line",
        [DEBUG_LINE_STR] = "line_str", [DEBUG_ARANGES] = "aranges",
    };
    struct dwarf_file *file = xcalloc(1, sizeof *file);
    file->shared = shared;
    file->elf = elf;
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        char name[32];
        snprintf(name, sizeof name, ".debug_%s%s", names[i], split ? ".dwo" : "");
        file->sections[i] = section_reader_for(elf, elf_file_debug_section(elf, name));
    }
    return file;
}

void dwarf_file_destroy(struct dwarf_file *file) {
    if (!file)
        return;
    array_each (&file->units, unit) {
        line_table_destroy((*unit)->lines);
        scope_index_destroy((*unit)->scopes);
        free(*unit);
    }
    array_each (&file->abbrev_tables, table) {
        abbrev_table_deinit(*table);
        free(*table);
    }
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        section_reader_deinit(&file->sections[i]);
    array_deinit(&file->units);
    array_deinit(&file->unit_extents);
    array_deinit(&file->abbrev_tables);
    id_map_deinit(&file->unit_by_offset);
    id_map_deinit(&file->abbrev_table_by_key);
    free(file);
}

void dwarf_file_mark_damaged(const struct dwarf_file *file) {
    if (!file->shared->damaged_path)
        file->shared->damaged_path = intern_copy(&file->shared->strings, file->elf->path);
}

// 0 if the unit does not fit.
static uint64_t unit_size_at(struct dwarf_file *file, uint64_t offset) {
    struct section_reader *info = &file->sections[DEBUG_INFO];
    struct cursor cursor = section_read(info, offset, LENGTH_MAX_SIZE);
    uint8_t offset_size;
    uint64_t length = cursor_initial_length(&cursor, &offset_size);
    uint64_t size = length + (offset_size == 8 ? 12 : 4);
    bool fits = length < UINT32_MAX - 12 && size <= section_size(info) - offset;
    return !cursor.failed && length && fits ? size : 0;
}

const range_map *dwarf_file_unit_extents(struct dwarf_file *file) {
    if (!file->units_listed) {
        file->units_listed = true;
        uint64_t offset = 0;
        for (uint64_t size; (size = unit_size_at(file, offset)); offset += size)
            range_map_add(&file->unit_extents, offset, offset + size, 0);
        if (!offset || offset != section_size(&file->sections[DEBUG_INFO]))
            dwarf_file_mark_damaged(file);
    }
    return &file->unit_extents;
}

static struct abbrev_table *abbrev_table_at(struct dwarf_file *file, uint64_t offset,
                                            struct encoding encoding) {
    uint64_t key = offset << 3 | (encoding.version == 2) << 2 | (encoding.address_size == 8) << 1 |
                   (encoding.offset_size == 8);
    uint32_t position = id_map_get(&file->abbrev_table_by_key, key);
    if (position)
        return file->abbrev_tables.items[position - 1];
    struct abbrev_table table = {
        .section = &file->sections[DEBUG_ABBREV], .next_offset = offset, .encoding = encoding};
    array_push(&file->abbrev_tables, xmemdup(&table, sizeof table));
    id_map_put(&file->abbrev_table_by_key, key, (uint32_t)file->abbrev_tables.count);
    return array_last(&file->abbrev_tables);
}

static bool read_header(struct unit *unit, struct cursor *cursor) {
    struct encoding *encoding = &unit->encoding;
    cursor_initial_length(cursor, &encoding->offset_size);
    uint16_t version = cursor_u16(cursor);
    uint8_t type = DW_UT_compile;
    if (version >= 5) {
        type = cursor_u8(cursor);
        encoding->address_size = cursor_u8(cursor);
    }
    uint64_t abbrev_offset = cursor_unsigned(cursor, encoding->offset_size);
    if (version < 5)
        encoding->address_size = cursor_u8(cursor);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->split_id = cursor_u64(cursor);
    if (type == DW_UT_type || type == DW_UT_split_type)
        cursor_take(cursor, 8U + encoding->offset_size);
    if (cursor->failed || version < 2 || version > 5 ||
        (encoding->address_size != 4 && encoding->address_size != 8))
        return false;
    encoding->version = (uint8_t)version;
    unit->abbrevs =
        abbrev_table_at(unit->file, unit->contributions.abbrev + abbrev_offset, *encoding);
    return true;
}

static bool read_root(struct unit *unit, uint64_t window) {
    struct cursor cursor =
        section_read(&unit->file->sections[DEBUG_INFO], unit->offset, MIN(window, unit->size));
    const uint8_t *start = cursor.at;
    if (!read_header(unit, &cursor))
        return false;
    unit->root_offset = (uint32_t)(cursor.at - start);
    const struct abbrev *abbrev = entry_begin(unit->abbrevs, &cursor);
    if (abbrev)
        entry_decode(unit->abbrevs, abbrev, &cursor, &unit->root);
    return !cursor.failed;
}

// A split unit states no bases: its tables start right after their headers.
static void set_bases(struct unit *unit) {
    const struct value *root = unit->root.of;
    uint64_t length_size = unit->encoding.offset_size == 8 ? 12 : 4;
    unit->str_offsets_base =
        root[AT_STR_OFFSETS_BASE].form
            ? root[AT_STR_OFFSETS_BASE].number
            : unit->contributions.str_offsets + (unit->encoding.version >= 5 ? length_size + 4 : 0);
    unit->rnglists_base = root[AT_RNGLISTS_BASE].form
                              ? root[AT_RNGLISTS_BASE].number
                              : unit->contributions.rnglists + length_size + 8;
    unit->addr_base = root[AT_ADDR_BASE].number;
    if (root[AT_DWO_ID].form)
        unit->split_id = root[AT_DWO_ID].number;
    unit->base_address = value_address(unit, root[AT_LOW_PC]);
}

struct unit *unit_at(struct dwarf_file *file, uint64_t offset,
                     const struct contributions *contributions) {
    uint32_t position = id_map_get(&file->unit_by_offset, offset);
    if (!position) {
        struct unit *unit = xcalloc(1, sizeof *unit);
        unit->file = file;
        unit->offset = offset;
        unit->size = unit_size_at(file, offset);
        if (contributions)
            unit->contributions = *contributions;
        if (unit->size && (read_root(unit, USUAL_ROOT_SIZE) || read_root(unit, unit->size))) {
            set_bases(unit);
        } else {
            unit->size = 0;
            dwarf_file_mark_damaged(file);
        }
        array_push(&file->units, unit);
        position = (uint32_t)file->units.count;
        id_map_put(&file->unit_by_offset, offset, position);
    }
    struct unit *unit = file->units.items[position - 1];
    return unit->size ? unit : NULL;
}

struct cursor unit_entries(struct unit *unit, uint32_t offset) {
    if (!unit->bytes.at)
        unit->bytes = section_read(&unit->file->sections[DEBUG_INFO], unit->offset, unit->size);
    struct cursor cursor = unit->bytes;
    cursor_take(&cursor, offset);
    return cursor;
}

uint32_t unit_offset_of(const struct unit *unit, const struct cursor *cursor) {
    return (uint32_t)(cursor->at - unit->bytes.at);
}

uint32_t entry_read(struct entry_ref entry, struct attributes *attributes) {
    struct cursor cursor = unit_entries(entry.unit, entry.offset);
    const struct abbrev *abbrev = entry_begin(entry.unit->abbrevs, &cursor);
    if (abbrev)
        entry_decode(entry.unit->abbrevs, abbrev, &cursor, attributes);
    if (abbrev && !cursor.failed)
        return abbrev->tag;
    dwarf_file_mark_damaged(entry.unit->file);
    return 0;
}

static const char *string_in(struct dwarf_file *file, enum dwarf_section section, uint64_t offset) {
    const char *text = file ? section_string(&file->sections[section], offset) : NULL;
    if (file && !text)
        dwarf_file_mark_damaged(file);
    return text;
}

const char *value_string(struct unit *unit, struct value value) {
    switch (value.form) {
    case DW_FORM_string:
        return (const char *)(uintptr_t)value.number;
    case DW_FORM_strp:
        return string_in(unit->file, DEBUG_STR, value.number);
    case DW_FORM_line_strp:
        return string_in(unit->file, DEBUG_LINE_STR, value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_in(unit->file->supplement, DEBUG_STR, value.number);
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index: {
        uint8_t size = unit->encoding.offset_size;
        struct cursor slot = section_read(&unit->file->sections[DEBUG_STR_OFFSETS],
                                          unit->str_offsets_base + value.number * size, size);
        uint64_t offset = cursor_unsigned(&slot, size);
        return string_in(unit->file, DEBUG_STR, slot.failed ? UINT64_MAX : offset);
    }
    default:
        return NULL;
    }
}

static struct entry_ref entry_in_unit(struct unit *unit, uint64_t offset) {
    if (offset < unit->size)
        return (struct entry_ref){unit, (uint32_t)offset};
    dwarf_file_mark_damaged(unit->file);
    return (struct entry_ref){0};
}

static struct entry_ref entry_in_file(struct dwarf_file *file, uint64_t offset) {
    if (!file)
        return (struct entry_ref){0};
    const struct range *extent = range_map_find(dwarf_file_unit_extents(file), offset);
    struct unit *unit = extent ? unit_at(file, extent->start, NULL) : NULL;
    if (unit)
        return entry_in_unit(unit, offset - unit->offset);
    dwarf_file_mark_damaged(file);
    return (struct entry_ref){0};
}

struct entry_ref value_reference(struct unit *unit, struct value value) {
    switch (value.form) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        return entry_in_unit(unit, value.number);
    case DW_FORM_ref_addr: {
        uint64_t offset = unit->contributions.info + value.number;
        return offset - unit->offset < unit->size ? entry_in_unit(unit, offset - unit->offset)
                                                  : entry_in_file(unit->file, offset);
    }
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        return entry_in_file(unit->file->supplement, value.number);
    default:
        return (struct entry_ref){0};
    }
}
