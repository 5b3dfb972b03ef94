// The start of libhotwick-marks.so, which a module with marks loads under `hotwick record`.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/resource.h>

#include "runtime/handover.h"
#include "runtime/interpose.h"
#include "runtime/marks/marks.h"

// Only glibc has this. A musl program inherits LD_PRELOAD too, and must still load.
extern int register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                           void *library) __asm__("__register_atfork") __attribute__((weak));

// Takes the place of the one in glibc's static part, which would import the above strongly.
int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void)) {
    if (register_atfork)
        return register_atfork(prepare, parent, child, NULL);
    typeof(pthread_atfork) *next = dlsym(RTLD_NEXT, "pthread_atfork");
    return next ? next(prepare, parent, child) : ENOSYS;
}

// The file size limit applies to shared memory too, and passing it would kill the program.
static bool share(struct marks_view *view) {
    uint64_t file_size = resource_limit(RLIMIT_FSIZE), space = resource_limit(RLIMIT_AS) / 16;
    view->chunk_count = MARKS_MAX_CHUNKS;
    while (view->chunk_count > MARKS_MIN_CHUNKS &&
           (marks_size(view->chunk_count) > file_size || marks_size(view->chunk_count) > space))
        view->chunk_count /= 2;
    if (marks_size(view->chunk_count) > file_size)
        return false;
    view->memory = hand_over(&(struct wire_hello){0}, marks_size(view->chunk_count));
    if (view->memory)
        view->memory->readers = CHUNK_RECORDER;
    return view->memory;
}

uint64_t recorder_start(void) {
    uint64_t clock, allocation_interval;
    if (!parse_settings(find_variable(WIRE_MARKS_VARIABLE), &clock, &allocation_interval))
        return 0;
    marks.clock = (uint32_t)clock;
    marks.share = share;
    marks_publish_core();
    return allocation_interval;
}

__attribute__((constructor)) static void at_load(void) {
    find_all_next();
    recorder_start();
}
