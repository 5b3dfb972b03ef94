// The socket on which each process hands its ring to the collector.
#pragma once

#include <sys/types.h>

#include "base/array.h"
#include "base/error.h"
#include "wire/ring.h"

struct signal_listener {
    int socket;
    uint64_t id, token;
    ARRAY(int) half_open; // Connected, but yet to say hello.
    bool wrong_version;   // A runtime from another build has called.
};

struct arrival {
    struct wire_hello hello;
    pid_t pid; // As we see it.
    struct ring ring;
};

bool signal_listener_init(struct signal_listener *listener, struct error *error);
void signal_listener_deinit(struct signal_listener *listener);

// Never waits. The caller passes each arrival's ring to `unmap_ring` when done with it.
bool signal_listener_next(struct signal_listener *listener, struct arrival *arrival);
void unmap_ring(struct ring ring);
