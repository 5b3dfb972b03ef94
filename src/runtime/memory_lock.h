#pragma once

#include <stdbool.h>

// Each preloaded library defines this for its wrapper of mlockall.
bool has_large_mappings(void);
