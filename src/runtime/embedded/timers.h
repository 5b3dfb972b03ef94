// How the two halves of the embedded sampler meet.
#pragma once

#include "runtime/handler/state.h"

#pragma GCC visibility push(hidden)

// The ring may be unmapped only while this is zero.
extern atomic_uint handlers_running;

void handle_embedded_signal(int number, siginfo_t *info, void *context);

#pragma GCC visibility pop

// SIG_ERR if the kernel does not tell.
static inline void *installed_handler(int number) {
    struct signal_action action = {0};
    long result = system_call(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    return result < 0 ? (void *)SIG_ERR : action.handler;
}
