// The names that a JIT compiler gives its code in /tmp/perf-PID.map: lines of "START SIZE NAME".
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct perf_map;

// Null unless the process has written such a file.
struct perf_map *perf_map_open(pid_t pid);
void perf_map_destroy(struct perf_map *map);

// As the process sees it.
const char *perf_map_path(const struct perf_map *map);

// Reads the whole lines that were added since the last call.
void perf_map_update(struct perf_map *map);

// The latest name for an address, or null. Equal names have equal pointers, which last.
const char *perf_map_find(const struct perf_map *map, uint64_t address);
// Whether the address has had several names.
bool perf_map_is_reused(const struct perf_map *map, uint64_t address);
