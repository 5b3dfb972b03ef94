// The last resort for a frame of variable size whose base register is unknown, as in a sleeper.
#pragma once

#include "unwind/walk.h"

// Steps to the caller if the stack leaves no doubt about it.
bool scan_for_caller(struct walk *walk, const struct rule *rule);
