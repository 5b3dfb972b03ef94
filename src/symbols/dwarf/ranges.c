// The addresses that entries cover.
#include <dwarf.h>

#include "symbols/dwarf/unit.h"

// A list's size is not stated, so it is read through a window that moves.
enum { LIST_ENTRY_MAX_SIZE = 24 };

static uint64_t indexed_address(struct unit *unit, uint64_t index) {
    struct unit *owner = unit->skeleton ? unit->skeleton : unit;
    uint8_t size = owner->encoding.address_size;
    struct cursor slot =
        section_read(&owner->file->sections[DEBUG_ADDR], owner->addr_base + index * size, size);
    return cursor_unsigned(&slot, size);
}

static bool is_address_index(uint16_t form) {
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

uint64_t value_address(struct unit *unit, struct value value) {
    return is_address_index(value.form) ? indexed_address(unit, value.number) : value.number;
}

static bool is_code(const struct dwarf_shared *shared, uint64_t address) {
    return shared->code_start <= address && address < shared->code_end;
}

void add_code_range(const struct dwarf_shared *shared, range_map *map, uint64_t start, uint64_t end,
                    uint32_t value) {
    if (is_code(shared, start) && end <= shared->code_end)
        range_map_add(map, start, end, value);
}

struct list {
    struct unit *unit;
    uint64_t base;
    bool base_discarded; // Offsets from the base of discarded code could land on live code.
    uint64_t start, end; // Of the last entry.
};

static void set_base(struct list *list, uint64_t base) {
    list->base = base;
    list->base_discarded = !is_code(list->unit->file->shared, base);
}

static void set_offsets(struct list *list, uint64_t start, uint64_t end) {
    if (!list->base_discarded) {
        list->start = list->base + start;
        list->end = list->base + end;
    }
}

// Both return false at the end of the list.
static bool read_old_entry(struct list *list, struct cursor *cursor) {
    uint8_t size = list->unit->encoding.address_size;
    uint64_t start = cursor_unsigned(cursor, size);
    uint64_t end = cursor_unsigned(cursor, size);
    if (start == (size == 8 ? UINT64_MAX : UINT32_MAX)) {
        set_base(list, end);
        list->base_discarded &= end != 0; // Base 0 also serves to go back to absolute addresses.
    } else {
        set_offsets(list, start, end);
    }
    return start || end;
}

static bool read_entry(struct list *list, struct cursor *cursor) {
    uint8_t size = list->unit->encoding.address_size;
    switch (cursor_u8(cursor)) {
    case DW_RLE_end_of_list:
        return false;
    case DW_RLE_base_addressx:
        set_base(list, indexed_address(list->unit, cursor_varint(cursor)));
        return true;
    case DW_RLE_base_address:
        set_base(list, cursor_unsigned(cursor, size));
        return true;
    case DW_RLE_offset_pair: {
        uint64_t start = cursor_varint(cursor);
        set_offsets(list, start, cursor_varint(cursor));
        return true;
    }
    case DW_RLE_startx_endx:
        list->start = indexed_address(list->unit, cursor_varint(cursor));
        list->end = indexed_address(list->unit, cursor_varint(cursor));
        return true;
    case DW_RLE_startx_length:
        list->start = indexed_address(list->unit, cursor_varint(cursor));
        list->end = list->start + cursor_varint(cursor);
        return true;
    case DW_RLE_start_end:
        list->start = cursor_unsigned(cursor, size);
        list->end = cursor_unsigned(cursor, size);
        return true;
    case DW_RLE_start_length:
        list->start = cursor_unsigned(cursor, size);
        list->end = list->start + cursor_varint(cursor);
        return true;
    default:
        cursor_fail(cursor);
        return false;
    }
}

static struct section_reader *locate_list(struct unit *unit, struct value value, uint64_t *offset) {
    if (unit->encoding.version < 5) {
        struct unit *skeleton = unit->skeleton;
        *offset = value.number + (skeleton ? skeleton->root.of[AT_RANGES_BASE].number : 0);
        return &(skeleton ? skeleton : unit)->file->sections[DEBUG_RANGES];
    }
    struct section_reader *section = &unit->file->sections[DEBUG_RNGLISTS];
    *offset = unit->contributions.rnglists + value.number;
    if (value.form == DW_FORM_rnglistx) {
        uint8_t size = unit->encoding.offset_size;
        struct cursor slot = section_read(section, unit->rnglists_base + value.number * size, size);
        uint64_t distance = cursor_unsigned(&slot, size);
        *offset = slot.failed ? UINT64_MAX : unit->rnglists_base + distance;
    }
    return section;
}

static void add_list(struct unit *unit, struct value list_value, range_map *map, uint32_t value) {
    uint64_t offset;
    struct section_reader *section = locate_list(unit, list_value, &offset);
    struct list list = {.unit = unit,
                        .base = (unit->skeleton ? unit->skeleton : unit)->base_address};
    for (bool more = true; more;) {
        struct cursor cursor = section_read(section, offset, LIST_ENTRY_MAX_SIZE);
        const uint8_t *start = cursor.at;
        list.start = list.end = 0;
        more = (unit->encoding.version < 5 ? read_old_entry : read_entry)(&list, &cursor);
        if (cursor.failed) {
            dwarf_file_mark_damaged(unit->file);
            return;
        }
        add_code_range(unit->file->shared, map, list.start, list.end, value);
        offset += (uint64_t)(cursor.at - start);
    }
}

void add_entry_ranges(struct unit *unit, const struct attributes *attributes, range_map *map,
                      uint32_t value) {
    struct value high = attributes->of[AT_HIGH_PC];
    if (attributes->of[AT_RANGES].form) {
        add_list(unit, attributes->of[AT_RANGES], map, value);
    } else if (high.form) {
        uint64_t start = value_address(unit, attributes->of[AT_LOW_PC]);
        bool absolute = high.form == DW_FORM_addr || is_address_index(high.form);
        add_code_range(unit->file->shared, map, start,
                       absolute ? value_address(unit, high) : start + high.number, value);
    }
}
