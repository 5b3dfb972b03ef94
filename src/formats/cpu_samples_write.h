// The CpuSamples type of the Dart VM Service.
//
// Its samples have no weight, so ours are resampled: sampleCount times samplePeriod is the selected
// CPU time to within half a period, and each call path is right to within one.
#pragma once

#include "base/json_writer.h"
#include "profile/selection.h"

// Writes into an open object. The period must be positive. It fails, and writes nothing, if the
// result would be too big for a viewer.
bool cpu_samples_write_members(struct json_writer *json, const struct selection *selection,
                               int64_t period_us, int32_t pid, struct error *error);
