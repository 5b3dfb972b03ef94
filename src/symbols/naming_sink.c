#include "symbols/naming_sink.h"

#include <inttypes.h>

#include "profile/profile.h"
#include "symbols/module_private.h"
#include "symbols/plain_name.h"

struct named_module {
    struct module *module;
    struct symbol_table symbols;
    struct unwind_table table;
    bool read;
};

struct naming_sink {
    struct sink input, *next;
    ARRAY(struct named_module) modules;
};

static void take(struct sink *sink, const struct event *event) {
    struct naming_sink *naming = container_of(sink, struct naming_sink, input);
    const struct event_location *location = &event->location;
    if (event->type != EVENT_LOCATION || location->frame_count ||
        location->module >= naming->modules.count ||
        !naming->modules.items[location->module].module) {
        naming->next->take(naming->next, event);
        return;
    }
    struct named_module *named = &naming->modules.items[location->module];
    if (!named->read) {
        named->read = true;
        named->table.file = named->module->file;
        symbol_table_add_file(&named->symbols, named->module->file);
        symbol_table_sort(&named->symbols);
    }
    struct symbol symbol;
    uint64_t start = location->address, end;
    bool found = symbol_table_find(&named->symbols, start, &symbol) && symbol.sized;
    unwind_table_find(&named->table, location->address, &start, &end);
    AUTO_FREE char *name =
        found ? plain_name(symbol.name)
              : xasprintf("%s+0x%" PRIx64, path_basename(named->module->path), start);
    struct event_frame frame = {.function = {.name = name,
                                             .module = location->module,
                                             .kind = found ? FUNCTION_NAMED : FUNCTION_UNNAMED}};
    sink_emit(naming->next, EVENT_LOCATION,
              .location = {location->id, location->module, location->address, &frame, 1});
}

struct naming_sink *naming_sink_create(struct sink *next, const struct symbol_options *options) {
    (void)options;
    struct naming_sink *naming = xcalloc(1, sizeof *naming);
    naming->input.take = take;
    naming->next = next;
    return naming;
}

void naming_sink_destroy(struct naming_sink *naming) {
    if (!naming)
        return;
    array_each (&naming->modules, named) {
        symbol_table_deinit(&named->symbols);
        unwind_table_deinit(&named->table);
    }
    array_deinit(&naming->modules);
    free(naming);
}

struct sink *naming_sink_input(struct naming_sink *naming) {
    return &naming->input;
}

void naming_sink_add_module(struct naming_sink *naming, uint32_t id, struct module *module) {
    array_extend(&naming->modules, (size_t)id + 1);
    naming->modules.items[id].module = module;
}
