// Emits a selection as a recording of its own. It holds only the names that its content needs.
#pragma once

#include "formats/export.h"

enum replay_style {
    REPLAY_AS_RECORDED,
    // Samples in time order, no allocations, and entries only into isolates that are selected.
    REPLAY_FOR_VIEWER,
};

// Each id is defined once and in order, and a free follows its allocation at once.
void replay_selection(const struct export_job *job, enum replay_style style, struct sink *sink);
