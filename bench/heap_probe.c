// Preloaded, it appends a line with the bytes that malloc has handed out to $HEAP_PROBE_FILE, ten
// times a second. The resident size would hide a leak behind what malloc keeps for reuse.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *watch(void *file) {
    for (;; usleep(100000)) {
        struct mallinfo2 heap = mallinfo2();
        fprintf(file, "%zu\n", heap.uordblks + heap.hblkhd);
        fflush(file);
    }
    return NULL;
}

__attribute__((constructor)) static void start(void) {
    const char *path = getenv("HEAP_PROBE_FILE");
    FILE *file = path ? fopen(path, "we") : NULL;
    if (!file)
        return;
    unsetenv("LD_PRELOAD"); // Children are not watched.
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, watch, file);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
