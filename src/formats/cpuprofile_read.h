// Reads a .cpuprofile, or the reply to Profiler.stop. To join several, use v8_profile.h.
#pragma once

#include "base/error.h"
#include "base/json_value.h"
#include "profile/event.h"

bool cpuprofile_recognise(const struct json_value *document);
bool cpuprofile_read(const struct json_value *document, const char *name, struct sink *sink,
                     struct error *error);
