#include "symbols/dwarf/split.h"

// Column ids of a package's index. The last means something else before DWARF 5.
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8 };

static bool split_file_init(struct split_file *file, struct dwarf_shared *shared,
                            const char *path) {
    struct elf_file *elf = elf_file_open(path);
    if (elf)
        *file = (struct split_file){
            elf, dwarf_file_create(shared, elf, true),
            section_reader_for(elf, elf_file_debug_section(elf, ".debug_cu_index"))};
    return elf;
}

static void split_file_deinit(struct split_file *file) {
    section_reader_deinit(&file->index);
    dwarf_file_destroy(file->dwarf);
    elf_file_destroy(file->elf);
}

void split_files_deinit(struct split_files *files) {
    array_each (&files->packages, file)
        split_file_deinit(file);
    array_each (&files->objects, file)
        split_file_deinit(file);
    array_deinit(&files->packages);
    array_deinit(&files->objects);
}

static uint64_t element(struct cursor table, uint64_t index, size_t size) {
    cursor_take(&table, index * size);
    return cursor_unsigned(&table, size);
}

// Rows count from 1; 0 is none.
static uint64_t find_row(struct cursor ids, struct cursor rows, uint64_t slots, uint64_t id) {
    uint64_t mask = slots - 1, slot = id & mask, step = (id >> 32 & mask) | 1;
    for (uint64_t probes = 0; probes < slots; probes++, slot = (slot + step) & mask) {
        uint64_t row = element(rows, slot, 4);
        if (!row || element(ids, slot, 8) == id)
            return row;
    }
    return 0;
}

static struct unit *find_in_package(struct split_file *package, uint64_t id) {
    struct cursor index = section_read(&package->index, 0, UINT64_MAX);
    uint32_t version = cursor_u32(&index);
    uint64_t columns = cursor_u32(&index);
    cursor_u32(&index);
    uint64_t slots = cursor_u32(&index);
    struct cursor ids = cursor_split(&index, slots * 8);
    struct cursor rows = cursor_split(&index, slots * 4);
    struct cursor column_ids = cursor_split(&index, columns * 4);
    uint64_t row = index.failed ? 0 : find_row(ids, rows, slots, id);
    if (!row)
        return NULL;
    uint64_t starts[COLUMN_RNGLISTS + 1] = {0};
    for (uint64_t column = 0; column < columns; column++) {
        uint32_t column_id = cursor_u32(&column_ids);
        if (column_id < COUNT_OF(starts))
            starts[column_id] = element(index, (row - 1) * columns + column, 4);
    }
    struct contributions contributions = {starts[COLUMN_INFO], starts[COLUMN_ABBREV],
                                          starts[COLUMN_STR_OFFSETS],
                                          version >= 5 ? starts[COLUMN_RNGLISTS] : 0};
    struct unit *unit = unit_at(package->dwarf, contributions.info, &contributions);
    return unit && unit->split_id == id ? unit : NULL;
}

static struct unit *find_in_object(struct split_file *object, uint64_t id) {
    array_each (dwarf_file_unit_extents(object->dwarf), extent) {
        struct unit *unit = unit_at(object->dwarf, extent->start, NULL);
        if (unit && unit->split_id == id)
            return unit;
    }
    return NULL;
}

static void open_packages(struct split_files *files, const struct debug_search *search,
                          const struct dwarf_file *main_file) {
    files->packages_sought = true;
    AUTO_FREE char *for_module = xasprintf("%s.dwp", search->module->path);
    AUTO_FREE char *for_debug_file = xasprintf("%s.dwp", main_file->elf->path);
    path_list paths = {0};
    debug_search_companions(search, main_file->elf, for_module, &paths);
    path_list_add(&paths, "%s", for_debug_file);
    struct split_file package;
    array_each (&paths, path)
        if (split_file_init(&package, main_file->shared, *path))
            array_push(&files->packages, package);
    path_list_deinit(&paths);
}

static struct unit *open_object(struct split_files *files, struct debug_search *search,
                                struct unit *skeleton) {
    const char *name = value_string(skeleton, skeleton->root.of[AT_DWO_NAME]);
    const char *folder = value_string(skeleton, skeleton->root.of[AT_COMP_DIR]);
    if (!name)
        return NULL;
    AUTO_FREE char *stated =
        *name == '/' || !folder ? xstrdup(name) : xasprintf("%s/%s", folder, name);
    path_list paths = {0};
    debug_search_companions(search, skeleton->file->elf, stated, &paths);
    if (*name != '/')
        debug_search_companions(search, skeleton->file->elf, name, &paths);
    struct unit *unit = NULL;
    const char *refused = NULL;
    for (size_t i = 0; i < paths.count && !unit; i++) {
        struct split_file object;
        if (!split_file_init(&object, skeleton->file->shared, paths.items[i]))
            continue;
        if ((unit = find_in_object(&object, skeleton->split_id))) {
            array_push(&files->objects, object);
        } else {
            refused = paths.items[i];
            split_file_deinit(&object);
        }
    }
    if (!unit)
        keep_first_path(refused ? &search->refused : &search->missing, refused ? refused : stated);
    path_list_deinit(&paths);
    return unit;
}

struct unit *split_files_resolve(struct split_files *files, struct debug_search *search,
                                 struct unit *unit) {
    if (unit->root.of[AT_DWO_NAME].form && !unit->split_sought) {
        unit->split_sought = true;
        if (!files->packages_sought)
            open_packages(files, search, unit->file);
        for (size_t i = 0; i < files->packages.count && !unit->split; i++)
            unit->split = find_in_package(&files->packages.items[i], unit->split_id);
        if (!unit->split)
            unit->split = open_object(files, search, unit);
        if (unit->split)
            unit->split->skeleton = unit;
    }
    return unit->split ? unit->split : unit;
}
