// A stage that gives frames to each location that has none, and passes every event on.
#pragma once

#include "profile/event.h"
#include "symbols/module.h"

struct naming_sink;

// `next` must outlive the stage. Before EVENT_END, the stage adds a note for each module whose
// file or debug information was damaged or did not match.
struct naming_sink *naming_sink_create(struct sink *next);
void naming_sink_destroy(struct naming_sink *naming);

struct sink *naming_sink_input(struct naming_sink *naming);

// Says which module an id stands for, before its first location. The module is borrowed.
void naming_sink_add_module(struct naming_sink *naming, uint32_t id, struct module *module);
