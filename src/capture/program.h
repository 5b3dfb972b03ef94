// The program that is profiled: starting it as if we were not there, passing signals on to it, and
// noticing its end.
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "capture/preload.h"

struct program {
    pid_t pid;
    bool is_child;
    bool was_interrupted; // We have had a signal that asks for an end.
    int fatal_signal;     // What ended a child that is reaped, or 0.
    int signals;          // Readable when `program_check` has something to do.
    int handle;           // For an attached process, readable once it has ended; else -1.

    // What we change in ourselves, and a child must not inherit.
    sigset_t mask;
    struct sigaction child_action;
    struct rlimit open_files;
};

// Takes over the signals of this process, for good. Call it before any thread starts.
bool program_init(struct program *program, struct error *error);
void program_deinit(struct program *program);

// Is told the pid before the program runs, and can keep it from running. What it does to this
// process, such as starting threads, the program does not inherit.
struct program_gate {
    bool (*open)(struct program_gate *gate, pid_t pid, struct error *error);
};

// Returns 0, or the exit status for the failure: 127, 126 or 125. The gate may be null.
int program_start(struct program *program, char *const *arguments, const struct preload *preload,
                  struct program_gate *gate, struct error *error);

// The parts of that, for a caller that forks by itself. The first undoes program_init in the child.
// The second does so too, and writes errno to the pipe if it cannot exec. The third explains that,
// and returns the exit status for it.
void program_restore(const struct program *program);
_Noreturn void program_become(const struct program *program, char *const *arguments,
                              int failure_pipe);
int program_explain_start(const char *name, int cause, struct error *error);

bool program_attach(struct program *program, pid_t pid, struct error *error);

// A line for the recording, quoted as for a shell. The caller frees it.
char *describe_command(char *const *arguments);
char *describe_process(pid_t pid);

enum program_state {
    PROGRAM_RUNNING,
    PROGRAM_ENDED,       // A child is not reaped yet.
    PROGRAM_INTERRUPTED, // We were asked to stop, and the program is not ours to tell.
};

// Never waits.
enum program_state program_check(struct program *program);

// Waits for a child, passing signals on meanwhile. Returns its status as a shell would give it.
int program_reap(struct program *program);
