#include "symbols/dwarf/functions.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbols/dwarf/lines.h"
#include "symbols/dwarf/scopes.h"
#include "symbols/plain_name.h"

// These also end the cycles in damaged files.
enum { LINKS_MAX = 16, SCOPES_MAX = 64 };

// What an entry, and those that it is an instance or the definition of, say together.
struct description {
    uint32_t tag;
    const char *name, *linkage_name;
    const char *file;
    uint32_t line, column;
    struct entry_ref declaration; // The last of them, which lies in the proper scope.
};

void function_cache_deinit(struct function_cache *cache) {
    array_deinit(&cache->functions);
    id_map_deinit(&cache->by_entry);
}

static void fill_gaps(struct description *description, struct unit *unit, const struct value *of) {
    if (!description->name)
        description->name = value_string(unit, of[AT_NAME]);
    if (!description->linkage_name)
        description->linkage_name = value_string(unit, of[AT_LINKAGE_NAME]);
    if (!description->file && of[AT_DECL_FILE].form)
        description->file = unit_file_path(unit, of[AT_DECL_FILE].number);
    if (!description->line)
        description->line = (uint32_t)of[AT_DECL_LINE].number;
    if (!description->column)
        description->column = (uint32_t)of[AT_DECL_COLUMN].number;
}

static struct description describe(struct entry_ref entry) {
    struct description description = {0};
    struct attributes attributes;
    for (unsigned links = 0; entry.unit && links < LINKS_MAX; links++) {
        if (!(description.tag = entry_read(entry, &attributes)))
            break;
        // An instance adds nothing of its own, or it would differ from the other instances.
        struct entry_ref origin = value_reference(entry.unit, attributes.of[AT_ABSTRACT_ORIGIN]);
        if (origin.unit) {
            entry = origin;
            continue;
        }
        fill_gaps(&description, entry.unit, attributes.of);
        description.declaration = entry;
        entry = value_reference(entry.unit, attributes.of[AT_SPECIFICATION]);
    }
    return description;
}

static bool is_mangled(const char *name) {
    return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

static const char *unnamed_scope(uint32_t tag, const char *member) {
    if (tag == DW_TAG_namespace)
        return "(anonymous namespace)";
    bool is_lambda = starts_with(member, "operator()") || starts_with(member, "_FUN");
    return is_lambda ? "{lambda}" : "{unnamed type}";
}

static char *qualified_name(const struct description *function) {
    char *name = plain_source_name(function->name);
    struct description scope = *function;
    for (unsigned depth = 0; depth < SCOPES_MAX && !is_mangled(scope.linkage_name); depth++) {
        struct entry_ref outer = entry_enclosing_scope(scope.declaration);
        if (!outer.unit || !(scope = describe(outer)).declaration.unit)
            break;
        if (scope.tag != DW_TAG_subprogram)
            scope.linkage_name = NULL;
        AUTO_FREE char *prefix =
            is_mangled(scope.linkage_name)
                ? plain_name(scope.linkage_name)
                : plain_source_name(scope.name ? scope.name : unnamed_scope(scope.tag, name));
        AUTO_FREE char *member = name;
        name = xasprintf("%s::%s", prefix, member);
    }
    return name;
}

static char *name_of(struct description *description) {
    if (is_mangled(description->linkage_name)) {
        char *name = plain_name(description->linkage_name);
        if (!is_mangled(name) || !description->name)
            return name;
        free(name);
        description->linkage_name = NULL;
    }
    if (!description->name || !*description->name)
        return NULL;
    switch (description->declaration.unit->root.of[AT_LANGUAGE].number) {
    case DW_LANG_Go:
        return plain_go_name(description->name);
    case DW_LANG_C:
    case DW_LANG_C89:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case DW_LANG_Mips_Assembler:
        return plain_name(description->name);
    default:
        return qualified_name(description);
    }
}

// gcc gives a lambda's place to its type alone.
static void borrow_place(struct description *description) {
    if (description->line || !description->name || !starts_with(description->name, "operator()"))
        return;
    struct description type = describe(entry_enclosing_scope(description->declaration));
    description->file = type.file;
    description->line = type.line;
}

// The entry that all inlined and cloned copies in a unit point at, to describe it only once.
static struct entry_ref shared_entry(struct entry_ref entry) {
    struct attributes attributes;
    if (!entry_read(entry, &attributes))
        return entry;
    struct entry_ref origin = value_reference(entry.unit, attributes.of[AT_ABSTRACT_ORIGIN]);
    return origin.unit ? origin : entry;
}

struct function function_of_entry(struct function_cache *cache, struct entry_ref entry) {
    entry = shared_entry(entry);
    uint64_t key = (uintptr_t)unit_entries(entry.unit, entry.offset).at;
    uint32_t position = id_map_get(&cache->by_entry, key);
    if (position)
        return cache->functions.items[position - 1];
    struct description description = describe(entry);
    borrow_place(&description);
    AUTO_FREE char *name = name_of(&description);
    struct function function = {
        .name = name ? intern_copy(&entry.unit->file->shared->strings, name) : NULL,
        .file = description.file,
        .line = description.line,
    };
    array_push(&cache->functions, function);
    id_map_put(&cache->by_entry, key, (uint32_t)cache->functions.count);
    return function;
}

bool is_called_at_own_name(struct entry_ref call) {
    struct attributes attributes;
    struct description function = describe(call);
    return entry_read(call, &attributes) && attributes.of[AT_CALL_LINE].number == function.line &&
           attributes.of[AT_CALL_COLUMN].number == function.column;
}
