// Values that a person typed, on a command line or in a file.
#pragma once

#include <stdint.h>

#include "base/error.h"

// These take all of `text` or fail. `option` is for the message, as in "--limit".
bool parse_integer(const char *option, const char *text, int64_t least, int64_t most,
                   int64_t *value, struct error *error);
// Seconds, or a number followed by ns, us, ms, s, m or h. Never negative.
bool parse_duration(const char *option, const char *text, int64_t *ns, struct error *error);
// From 0 to 100, with or without a "%".
bool parse_percent(const char *option, const char *text, double *percent, struct error *error);
// Gives the index in `choices`, which ends with null.
bool parse_choice(const char *option, const char *text, const char *const *choices, int *index,
                  struct error *error);
