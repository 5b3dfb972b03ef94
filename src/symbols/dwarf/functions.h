// The source function that an entry stands for, the same for every copy of it.
#pragma once

#include "profile/event.h"
#include "symbols/dwarf/unit.h"

// A zeroed cache is empty.
struct function_cache {
    ARRAY(struct function) functions;
    struct id_map by_entry;
};

void function_cache_deinit(struct function_cache *cache);

// Sets the name, file and line. The name is null if the entry does not tell it.
struct function function_of_entry(struct function_cache *cache, struct entry_ref entry);

// Whether an inlined call is placed where its function is defined, to the column.
bool is_called_at_own_name(struct entry_ref call);
