// The runtime's life in one process: start-up, fork and exit.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/interpose.h"
#include "runtime/runtime.h"

// Weak, like every import that only glibc has: a musl program inherits LD_PRELOAD too, and its
// loader would refuse to run it.
extern const char *gnu_get_libc_version(void) __attribute__((weak));
// What pthread_atfork calls.
extern int register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                           void *library) __asm__("__register_atfork") __attribute__((weak));

static char *settings;
static uint64_t ring_head_at_fork;

bool in_own_process(void) {
    long pid = system_call(SYS_getpid);
    return pid == runtime.pid || pid < 0;
}

void disable_in_children(void) {
    if (settings)
        *settings = '-';
}

// Not getenv: bash has its own, which does not work yet.
static char *find_settings(void) {
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, WIRE_VARIABLE "=", sizeof WIRE_VARIABLE) == 0)
            return *entry + sizeof WIRE_VARIABLE;
    return NULL;
}

void before_fork(void) {
    if (runtime.ring.header)
        ring_head_at_fork = ring_head(&runtime.ring);
}

void after_fork_in_child(void) {
    struct ring parent_ring = runtime.ring;
    runtime.ring.header = NULL;
    runtime.pid = (int)system_call(SYS_getpid);
    modules_after_fork(!is_only_thread());
    if (parent_ring.header) {
        if (!parent_ring.header->closed &&
            !connect_to_collector(runtime.ring_id, ring_head_at_fork)) {
            runtime.ring = parent_ring;
            announce_unreached_child();
            runtime.ring.header = NULL;
        }
        (void)system_call(SYS_munmap, parent_ring.header, RING_HEADER_SIZE + parent_ring.capacity);
    }
    restart_thread_after_fork();
}

// Without valid settings it makes no system call: a seccomp filter may have been inherited.
static void start_sampling(void) {
    settings = find_settings();
    int wanted_signal = settings ? parse_settings(settings) : -1;
    if (wanted_signal < 0 || !gnu_get_libc_version)
        return;
    runtime.pid = (int)system_call(SYS_getpid);
    find_runtime_path();
    if (!connect_to_collector(0, 0))
        return;
    report_modules_at_start();
    if (register_atfork(before_fork, NULL, after_fork_in_child, NULL) == 0 &&
        install_handler(wanted_signal))
        start_main_thread();
}

void start_runtime(void) {
    static atomic_bool tried;
    if (tried || !environ || atomic_exchange(&tried, true))
        return;
    int saved_errno = errno;
    find_all_next();
    start_sampling();
    errno = saved_errno;
}

__attribute__((constructor)) static void at_load(void) {
    start_runtime();
}

// Sampling goes on to the last instruction. Nothing is freed, so a late signal finds all in place.
__attribute__((destructor)) static void at_exit(void) {
    if (runtime.signal && in_own_process()) {
        report_modules_at_end();
        report_thread_clocks();
    }
}

WRAP(void, _exit, (int status)) {
    if (runtime.signal && in_own_process())
        report_thread_clocks();
    NEXT(_exit)(status);
    __builtin_unreachable();
}

// gcc's ASan aborts unless it is the first library. We replace nothing that it needs to be first
// for.
EXPORT(const char *, __asan_default_options, (void)) {
    return "verify_asan_link_order=0";
}
