// The environment that brings the runtime into a program.
#pragma once

#include "base/error.h"

struct preload {
    char *library; // A path that LD_PRELOAD can hold.
    char *link_folder;
};

// The installed runtime, found from where this command is. The caller frees it.
char *find_runtime(struct error *error);

// A zeroed one may be deinitialised.
bool preload_init(struct preload *preload, struct error *error);
void preload_deinit(struct preload *preload);

// Changes this process's environment: for the child, between fork and exec.
void preload_apply(const struct preload *preload, const char *settings);
