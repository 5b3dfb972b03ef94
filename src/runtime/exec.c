// Starting other programs. The kernel deletes our timers and their pending signals by itself. What
// is left is to pass on the program's own signal mask, to tell the collector whom to expect, and
// to keep the runtime out of a program whose loader would complain about it.
//
// These may run in a vfork child, so they allocate nothing.
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/interpose.h"
#include "runtime/runtime.h"

#define PRELOAD "LD_PRELOAD="

// One call of any kind. `run` makes it with the given environment.
struct launch {
    int (*run)(const struct launch *launch, char *const *environment);
    const char *path;
    char *const *arguments;
    int descriptor;
    pid_t *child; // Null for an exec.
    const posix_spawn_file_actions_t *file_actions;
    const posix_spawnattr_t *attributes;
};

static void announce(enum wire_type type, int pid, int64_t time_ns, const struct launch *launch) {
    const char *name = *launch->path || !launch->arguments ? launch->path : *launch->arguments;
    size_t size = name ? strlen(name) + 1 : 0;
    struct ring_record *record = begin_record(
        type, current_thread ? current_thread->tid : runtime.pid, sizeof(struct wire_exec) + size);
    if (!record)
        return;
    struct wire_exec *exec = (struct wire_exec *)(record + 1);
    exec->pid = pid;
    exec->time_ns = time_ns;
    cpu_copy(exec + 1, name, size);
    ring_commit(record);
}

void announce_unreached_child(void) {
    char name[WIRE_NAME_SIZE] = "a forked child";
    (void)system_call(SYS_prctl, PR_GET_NAME, name);
    announce(WIRE_EXEC, 0, 0, &(struct launch){.path = name});
}

static bool is_32_bit_program(const char *path) {
    struct stat status = {0};
    if (system_call(SYS_newfstatat, AT_FDCWD, path, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return false;
    long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    unsigned char ident[EI_NIDENT] = {0};
    (void)system_call(SYS_read, file, ident, sizeof ident);
    (void)system_call(SYS_close, file);
    return memcmp(ident, ELFMAG, SELFMAG) == 0 && ident[EI_CLASS] == ELFCLASS32;
}

static bool runtime_can_follow(const char *path) {
    return !in_sandbox() && system_call(SYS_faccessat, AT_FDCWD, runtime_path(), R_OK) == 0 &&
           !is_32_bit_program(path);
}

static bool preloads_runtime(const char *entry) {
    return *runtime_path() && strncmp(entry, PRELOAD, strlen(PRELOAD)) == 0 &&
           strstr(entry, runtime_path());
}

static void blank_out_runtime(char *entry) {
    memset(strstr(entry, runtime_path()), ' ', strlen(runtime_path())); // Spaces separate names.
}

// `entry` is the index of the LD_PRELOAD that names the runtime.
static int run_without_runtime(const struct launch *launch, char *const *environment,
                               size_t entry) {
    size_t count = 0;
    while (environment[count])
        count++;
    char *changed[count + 1];
    memcpy(changed, environment, sizeof changed);
    char preload[strlen(environment[entry]) + 1];
    memcpy(preload, environment[entry], sizeof preload);
    blank_out_runtime(preload);
    changed[entry] = preload;
    return launch->run(launch, changed);
}

static int run_with_fitting_environment(const struct launch *launch, char *const *environment) {
    for (size_t i = 0; environment && environment[i]; i++)
        if (preloads_runtime(environment[i]) && !runtime_can_follow(launch->path))
            return run_without_runtime(launch, environment, i);
    return launch->run(launch, environment);
}

static int start_program(const struct launch *launch, char *const *environment) {
    if (!launch->path)
        return launch->run(launch, environment);
    if (!runtime.signal)
        return run_with_fitting_environment(launch, environment);
    int pid = (int)system_call(SYS_getpid);
    int64_t time_ns = read_clock(CLOCK_MONOTONIC);
    // A shell tries each folder of PATH in turn: save the work where the call must fail.
    bool announced =
        !launch->child && (*launch->path != '/' ||
                           system_call(SYS_faccessat, AT_FDCWD, launch->path, F_OK) != -ENOENT);
    if (announced) {
        if (pid == runtime.pid)
            report_thread_clocks();
        announce(WIRE_EXEC, pid, time_ns, launch);
    }
    bool mask_applied = apply_program_mask(), action_applied = apply_program_action();
    int result = run_with_fitting_environment(launch, environment);
    if (action_applied)
        restore_handler();
    if (mask_applied)
        reopen_signal();
    if (announced)
        announce(WIRE_EXEC_FAILED, pid, time_ns, launch);
    else if (launch->child && result == 0)
        announce(WIRE_EXEC, *launch->child, time_ns, launch);
    return result;
}

#define WRAP_EXEC(name) \
    static int run_##name(const struct launch *launch, char *const *environment); \
    WRAP(int, name, (const char *path, char *const *arguments, char *const *environment)) { \
        struct launch launch = {.run = run_##name, .path = path, .arguments = arguments}; \
        return start_program(&launch, environment); \
    } \
    static int run_##name(const struct launch *launch, char *const *environment) { \
        return NEXT(name)(launch->path, launch->arguments, environment); \
    }

WRAP_EXEC(execve)
WRAP_EXEC(execvpe)

int exec_program(const char *path, char *const *arguments, char *const *environment) {
    return wrap_execve(path, arguments, environment);
}

#define WRAP_SPAWN(name) \
    static int run_##name(const struct launch *launch, char *const *environment); \
    WRAP(int, name, \
         (pid_t * child, const char *path, const posix_spawn_file_actions_t *file_actions, \
          const posix_spawnattr_t *attributes, char *const *arguments, \
          char *const *environment)) { \
        pid_t own_child = 0; \
        struct launch launch = {.run = run_##name, \
                                .path = path, \
                                .arguments = arguments, \
                                .child = child ? child : &own_child, \
                                .file_actions = file_actions, \
                                .attributes = attributes}; \
        return start_program(&launch, environment); \
    } \
    static int run_##name(const struct launch *launch, char *const *environment) { \
        return NEXT(name)(launch->child, launch->path, launch->file_actions, launch->attributes, \
                          launch->arguments, environment); \
    }

// NOLINTBEGIN(readability-non-const-parameter): libc writes through `child`.
WRAP_SPAWN(posix_spawn)
WRAP_SPAWN(posix_spawnp)
// NOLINTEND(readability-non-const-parameter)

static int run_fexecve(const struct launch *launch, char *const *environment);

WRAP(int, fexecve, (int descriptor, char *const *arguments, char *const *environment)) {
    struct launch launch = {
        .run = run_fexecve, .path = "", .arguments = arguments, .descriptor = descriptor};
    return start_program(&launch, environment);
}

static int run_fexecve(const struct launch *launch, char *const *environment) {
    return NEXT(fexecve)(launch->descriptor, launch->arguments, environment);
}

// The other forms call libc's execve directly, so each needs a wrapper of its own.

EXPORT(int, execv, (const char *path, char *const *arguments)) {
    return wrap_execve(path, arguments, environ);
}

EXPORT(int, execvp, (const char *path, char *const *arguments)) {
    return wrap_execvpe(path, arguments, environ);
}

static int exec_list(next_type_execve exec, const char *path, const char *first, va_list rest,
                     bool has_environment) {
    va_list counting;
    va_copy(counting, rest);
    size_t count = 0;
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);
    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(path, arguments, has_environment ? va_arg(rest, char *const *) : environ);
}

#define WRAP_EXEC_LIST(name, exec, has_environment) \
    EXPORT(int, name, (const char *path, const char *first, ...)) { \
        va_list rest; \
        va_start(rest, first); \
        int result = exec_list(exec, path, first, rest, has_environment); \
        va_end(rest); \
        return result; \
    }

WRAP_EXEC_LIST(execl, wrap_execve, false)
WRAP_EXEC_LIST(execle, wrap_execve, true)
WRAP_EXEC_LIST(execlp, wrap_execvpe, false)

// system and popen pass on our own environment, so it is changed in place. Returns whether
// `reopen_signal` must follow.
static bool prepare_shell(void) {
    for (char **entry = environ; entry && *entry; entry++)
        if (preloads_runtime(*entry) && !runtime_can_follow(""))
            blank_out_runtime(*entry);
    return apply_program_mask();
}

#define WRAP_SHELL(type, name, parameters, arguments) \
    WRAP(type, name, parameters) { \
        if (!prepare_shell()) \
            return NEXT(name) arguments; \
        type result = NEXT(name) arguments; \
        reopen_signal(); \
        return result; \
    }

WRAP_SHELL(int, system, (const char *command), (command))
WRAP_SHELL(FILE *, popen, (const char *command, const char *mode), (command, mode))
