#include "symbols/dwarf/entry.h"

#include <dwarf.h>

enum { ABBREV_MAX_SIZE = 1024, SIZE_VARIES = -1 };

void abbrev_table_deinit(struct abbrev_table *table) {
    array_deinit(&table->abbrevs);
    array_deinit(&table->fields);
    id_map_deinit(&table->out_of_order);
}

static enum attribute attribute_for(uint64_t name) {
    static const uint8_t standard[] = {
        [DW_AT_name] = AT_NAME,
        [DW_AT_linkage_name] = AT_LINKAGE_NAME,
        [DW_AT_low_pc] = AT_LOW_PC,
        [DW_AT_high_pc] = AT_HIGH_PC,
        [DW_AT_ranges] = AT_RANGES,
        [DW_AT_abstract_origin] = AT_ABSTRACT_ORIGIN,
        [DW_AT_specification] = AT_SPECIFICATION,
        [DW_AT_decl_file] = AT_DECL_FILE,
        [DW_AT_decl_line] = AT_DECL_LINE,
        [DW_AT_decl_column] = AT_DECL_COLUMN,
        [DW_AT_call_file] = AT_CALL_FILE,
        [DW_AT_call_line] = AT_CALL_LINE,
        [DW_AT_call_column] = AT_CALL_COLUMN,
        [DW_AT_language] = AT_LANGUAGE,
        [DW_AT_comp_dir] = AT_COMP_DIR,
        [DW_AT_stmt_list] = AT_STMT_LIST,
        [DW_AT_addr_base] = AT_ADDR_BASE,
        [DW_AT_str_offsets_base] = AT_STR_OFFSETS_BASE,
        [DW_AT_rnglists_base] = AT_RNGLISTS_BASE,
        [DW_AT_dwo_name] = AT_DWO_NAME,
    };
    switch (name) {
    case DW_AT_MIPS_linkage_name:
        return AT_LINKAGE_NAME;
    case DW_AT_GNU_addr_base:
        return AT_ADDR_BASE;
    case DW_AT_GNU_ranges_base:
        return AT_RANGES_BASE;
    case DW_AT_GNU_dwo_name:
        return AT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return AT_DWO_ID;
    default:
        return name < COUNT_OF(standard) ? standard[name] : AT_IGNORED;
    }
}

static int form_size(struct encoding encoding, uint64_t form) {
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_ref1:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
    case DW_FORM_ref_sup4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return encoding.address_size;
    case DW_FORM_ref_addr:
        return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return encoding.offset_size;
    default:
        return SIZE_VARIES;
    }
}

static uint64_t read_varying(uint64_t form, struct cursor *cursor) {
    switch (form) {
    case DW_FORM_string:
        return (uintptr_t)cursor_string(cursor);
    case DW_FORM_sdata:
        return (uint64_t)cursor_signed_varint(cursor);
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return cursor_varint(cursor);
    case DW_FORM_block1:
        cursor_take(cursor, cursor_u8(cursor));
        return 0;
    case DW_FORM_block2:
        cursor_take(cursor, cursor_u16(cursor));
        return 0;
    case DW_FORM_block4:
        cursor_take(cursor, cursor_u32(cursor));
        return 0;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_take(cursor, cursor_varint(cursor));
        return 0;
    default:
        cursor_fail(cursor);
        return 0;
    }
}

struct value value_read(struct encoding encoding, uint64_t form, struct cursor *cursor) {
    if (form == DW_FORM_indirect)
        form = cursor_varint(cursor);
    int size = form_size(encoding, form);
    uint64_t number = 0;
    if (size == SIZE_VARIES)
        number = read_varying(form, cursor);
    else if (size > 8)
        cursor_take(cursor, (size_t)size);
    else
        number = cursor_unsigned(cursor, (size_t)size);
    return cursor->failed ? (struct value){0} : (struct value){number, (uint16_t)form};
}

static bool read_next_abbrev(struct abbrev_table *table) {
    struct cursor cursor = section_read(table->section, table->next_offset, ABBREV_MAX_SIZE);
    const uint8_t *start = cursor.at;
    struct abbrev abbrev = {.code = cursor_varint(&cursor),
                            .first_field = (uint32_t)table->fields.count};
    if (!abbrev.code)
        return false;
    abbrev.tag = (uint32_t)cursor_varint(&cursor);
    abbrev.has_children = cursor_u8(&cursor);
    for (;; abbrev.field_count++) {
        uint64_t name = cursor_varint(&cursor);
        uint16_t form = (uint16_t)cursor_varint(&cursor);
        if (!form)
            break;
        int64_t constant = form == DW_FORM_implicit_const ? cursor_signed_varint(&cursor) : 0;
        array_push(&table->fields, (struct abbrev_field){constant, form, attribute_for(name)});
        int size = form_size(table->encoding, form);
        abbrev.fixed_size = size < 0 || abbrev.fixed_size < 0 ? -1 : abbrev.fixed_size + size;
        abbrev.has_addresses |= name == DW_AT_low_pc || name == DW_AT_ranges;
    }
    if (cursor.failed)
        return false;
    table->next_offset += (uint64_t)(cursor.at - start);
    array_push(&table->abbrevs, abbrev);
    if (abbrev.code != table->abbrevs.count)
        id_map_put(&table->out_of_order, abbrev.code, (uint32_t)table->abbrevs.count);
    return true;
}

const struct abbrev *entry_begin(struct abbrev_table *table, struct cursor *cursor) {
    uint64_t code = cursor_varint(cursor);
    if (!code)
        return NULL;
    if (code <= table->abbrevs.count && table->abbrevs.items[code - 1].code == code)
        return &table->abbrevs.items[code - 1];
    uint32_t position = id_map_get(&table->out_of_order, code);
    if (position)
        return &table->abbrevs.items[position - 1];
    while (!table->ended && read_next_abbrev(table))
        if (array_last(&table->abbrevs).code == code)
            return &array_last(&table->abbrevs);
    table->ended = true;
    cursor_fail(cursor);
    return NULL;
}

void entry_skip(const struct abbrev_table *table, const struct abbrev *abbrev,
                struct cursor *cursor) {
    if (abbrev->fixed_size >= 0) {
        cursor_take(cursor, (size_t)abbrev->fixed_size);
        return;
    }
    for (uint32_t i = 0; i < abbrev->field_count; i++) {
        uint16_t form = table->fields.items[abbrev->first_field + i].form;
        int size = form_size(table->encoding, form);
        if (size == SIZE_VARIES)
            value_read(table->encoding, form, cursor);
        else
            cursor_take(cursor, (size_t)size);
    }
}

void entry_decode(const struct abbrev_table *table, const struct abbrev *abbrev,
                  struct cursor *cursor, struct attributes *attributes) {
    *attributes = (struct attributes){0};
    for (uint32_t i = 0; i < abbrev->field_count; i++) {
        const struct abbrev_field *field = &table->fields.items[abbrev->first_field + i];
        struct value value = value_read(table->encoding, field->form, cursor);
        if (field->form == DW_FORM_implicit_const)
            value.number = (uint64_t)field->constant;
        attributes->of[field->attribute] = value;
    }
}
