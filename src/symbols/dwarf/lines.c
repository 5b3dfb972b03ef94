#include "symbols/dwarf/lines.h"

#include <dwarf.h>

struct source_file {
    struct value name;
    uint64_t folder;
    const char *path; // Once it has been asked for.
};

struct row {
    uint64_t address;
    uint32_t file, line;
};

struct sequence {
    size_t first_row, end_row;
};

typedef ARRAY(struct source_file) source_files;

struct line_table {
    struct encoding encoding;
    source_files folders, files;

    struct cursor program, operand_counts;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;

    ARRAY(struct row) rows;
    ARRAY(struct sequence) sequences;
    range_map sequence_ranges;
};

void line_table_destroy(struct line_table *table) {
    if (!table)
        return;
    array_deinit(&table->folders);
    array_deinit(&table->files);
    array_deinit(&table->rows);
    array_deinit(&table->sequences);
    array_deinit(&table->sequence_ranges);
    free(table);
}

// Before DWARF 5, numbers start at 1.
static void read_old_names(struct cursor *header, source_files *list, bool are_files) {
    array_extend(list, 1);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a cursor with bytes left is not null.
    for (const char *name; *(name = cursor_string(header));) {
        struct source_file file = {.name = {(uintptr_t)name, DW_FORM_string}};
        if (are_files) {
            file.folder = cursor_varint(header);
            cursor_varint(header); // Time and size.
            cursor_varint(header);
        }
        array_push(list, file);
    }
}

static void read_names(struct encoding encoding, struct cursor *header, source_files *list) {
    uint8_t field_count = cursor_u8(header);
    struct cursor format = *header;
    for (unsigned i = 0; i < 2U * field_count; i++)
        cursor_varint(header);
    uint64_t count = cursor_varint(header);
    if (count > cursor_left(header))
        cursor_fail(header);
    for (; count && !header->failed; count--) {
        struct source_file file = {0};
        struct cursor fields = format;
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_varint(&fields);
            struct value value = value_read(encoding, cursor_varint(&fields), header);
            if (content == DW_LNCT_path)
                file.name = value;
            if (content == DW_LNCT_directory_index)
                file.folder = value.number;
        }
        array_push(list, file);
    }
}

static bool read_header(struct line_table *table, struct unit *unit) {
    struct section_reader *section = &unit->file->sections[DEBUG_LINE];
    uint64_t offset = unit->root.of[AT_STMT_LIST].number;
    struct encoding *encoding = &table->encoding;
    *encoding = unit->encoding;
    struct cursor all = section_read(section, offset, 12);
    uint64_t length = cursor_initial_length(&all, &encoding->offset_size);
    all = section_read(section, offset + (encoding->offset_size == 8 ? 12 : 4), length);
    uint16_t version = cursor_u16(&all);
    if (version < 2 || version > 5)
        return false;
    encoding->version = (uint8_t)version;
    if (version >= 5)
        cursor_u16(&all); // Sizes of addresses and segments.
    struct cursor header = cursor_split(&all, cursor_unsigned(&all, encoding->offset_size));
    table->instruction_size = cursor_u8(&header);
    cursor_take(&header, version >= 4 ? 2 : 1);
    table->line_base = (int8_t)cursor_u8(&header);
    table->line_range = cursor_u8(&header);
    table->opcode_base = cursor_u8(&header);
    table->operand_counts = cursor_split(&header, table->opcode_base - 1U);
    if (version >= 5) {
        read_names(*encoding, &header, &table->folders);
        read_names(*encoding, &header, &table->files);
    } else {
        read_old_names(&header, &table->folders, false);
        read_old_names(&header, &table->files, true);
    }
    if (header.failed || !table->line_range)
        return false;
    table->program = all;
    return true;
}

static struct line_table *table_of(struct unit *unit) {
    if (!unit->lines) {
        unit->lines = xcalloc(1, sizeof *unit->lines);
        if (unit->root.of[AT_STMT_LIST].form && !read_header(unit->lines, unit))
            dwarf_file_mark_damaged(unit->file);
    }
    return unit->lines;
}

void normalize_path(char *path) {
    bool absolute = *path == '/';
    char *root = path + absolute, *floor = root, *out = root;
    for (const char *step = root; *step;) {
        size_t size = strcspn(step, "/");
        const char *next = step + size + (step[size] == '/');
        bool up = size == 2 && step[0] == '.' && step[1] == '.';
        if (up && out > floor) {
            while (out > floor && *--out != '/')
                continue;
        } else if (size && !(size == 1 && *step == '.') && !(up && absolute)) {
            if (out > root)
                *out++ = '/';
            memmove(out, step, size);
            out += size;
            floor = up ? out : floor;
        }
        step = next;
    }
    *out = '\0';
}

static void prepend_folder(char **path, const char *folder) {
    if (**path != '/' && folder && *folder) {
        char *joined = xasprintf("%s/%s", folder, *path);
        free(*path);
        *path = joined;
    }
}

static const char *folder_name(struct unit *unit, uint64_t number) {
    const source_files *folders = &unit->lines->folders;
    return number < folders->count ? value_string(unit, folders->items[number].name) : NULL;
}

const char *unit_file_path(struct unit *unit, uint64_t number) {
    unit = unit->skeleton ? unit->skeleton : unit;
    struct line_table *table = table_of(unit);
    if (number >= table->files.count)
        return NULL;
    struct source_file *file = &table->files.items[number];
    const char *name = file->path ? NULL : value_string(unit, file->name);
    if (name) {
        AUTO_FREE char *path = xstrdup(name);
        const char *first = folder_name(unit, 0);
        const char *compiled_in = value_string(unit, unit->root.of[AT_COMP_DIR]);
        // Folder 0 is meant to repeat the compilation folder, but gas may put another there.
        if (file->folder || (first && compiled_in && strcmp(first, compiled_in) != 0))
            prepend_folder(&path, folder_name(unit, file->folder));
        prepend_folder(&path, compiled_in ? compiled_in : first);
        normalize_path(path);
        file->path = intern_copy(&unit->file->shared->strings, path);
    }
    return file->path;
}

struct machine {
    struct line_table *table;
    const struct dwarf_shared *shared;
    struct row row;
    size_t first_row; // Of the sequence under way.
};

static void add_row(struct machine *machine) {
    struct line_table *table = machine->table;
    struct row row = machine->row;
    if (table->rows.count > machine->first_row) {
        struct row *last = &array_last(&table->rows);
        if (last->address == row.address)
            *last = row;
        if (last->line == row.line && last->file == row.file)
            return;
    }
    array_push(&table->rows, row);
}

static void end_sequence(struct machine *machine) {
    struct line_table *table = machine->table;
    if (table->rows.count > machine->first_row) {
        add_code_range(machine->shared, &table->sequence_ranges,
                       table->rows.items[machine->first_row].address, machine->row.address,
                       (uint32_t)table->sequences.count);
        array_push(&table->sequences, (struct sequence){machine->first_row, table->rows.count});
    }
    machine->first_row = table->rows.count;
    machine->row = (struct row){.file = 1, .line = 1};
}

static void run_extended(struct machine *machine, struct cursor operands) {
    uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(machine);
    if (opcode == DW_LNE_set_address && cursor_left(&operands) <= 8)
        machine->row.address = cursor_unsigned(&operands, cursor_left(&operands));
}

static void run_standard(struct machine *machine, uint8_t opcode, struct cursor *program) {
    const struct line_table *table = machine->table;
    struct row *row = &machine->row;
    switch (opcode) {
    case 0:
        run_extended(machine, cursor_split(program, cursor_varint(program)));
        break;
    case DW_LNS_copy:
        add_row(machine);
        break;
    case DW_LNS_advance_pc:
        row->address += cursor_varint(program) * table->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_signed_varint(program);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_varint(program);
        break;
    case DW_LNS_const_add_pc:
        row->address += (255U - table->opcode_base) / table->line_range * table->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(program);
        break;
    default:
        for (unsigned i = 0; i < table->operand_counts.at[opcode - 1]; i++)
            cursor_varint(program);
    }
}

static void run_program(struct unit *unit) {
    struct line_table *table = unit->lines;
    struct machine machine = {table, unit->file->shared, {.file = 1, .line = 1}, 0};
    struct cursor program = table->program;
    while (cursor_left(&program)) {
        uint8_t opcode = cursor_u8(&program);
        if (opcode < table->opcode_base) {
            run_standard(&machine, opcode, &program);
            continue;
        }
        unsigned special = opcode - table->opcode_base;
        machine.row.address += special / table->line_range * table->instruction_size;
        machine.row.line += (uint32_t)table->line_base + special % table->line_range;
        add_row(&machine);
    }
    if (program.failed || machine.first_row != table->rows.count)
        dwarf_file_mark_damaged(unit->file);
    range_map_sort(&table->sequence_ranges);
    table->program = (struct cursor){0};
}

void unit_find_line(struct unit *unit, uint64_t address, const char **path, uint32_t *line) {
    struct line_table *table = table_of(unit);
    if (table->program.at)
        run_program(unit);
    const struct range *range = range_map_find(&table->sequence_ranges, address);
    if (!range)
        return;
    struct sequence sequence = table->sequences.items[range->value];
    size_t low = sequence.first_row, high = sequence.end_row;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (table->rows.items[middle].address <= address)
            low = middle;
        else
            high = middle;
    }
    *path = unit_file_path(unit, table->rows.items[low].file);
    *line = table->rows.items[low].line;
}
