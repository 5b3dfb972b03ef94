// build: -pthread
// hot: hot_work
// Has an allocator that is busy for long and must not be entered twice.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <stdatomic.h>

#include "modes.h"

static __thread volatile bool inside;
static volatile int64_t cost_us;

void *malloc(size_t size) {
    static _Alignas(16) char arena[16 << 20];
    static _Atomic size_t used;
    CHECK(!inside);
    inside = true;
    if (cost_us)
        hot_work(cost_us);
    size_t footprint = (size + 31) & ~(size_t)15, start = atomic_fetch_add(&used, footprint);
    CHECK(start + footprint <= sizeof arena);
    size_t *block = (size_t *)(arena + start);
    *block = size;
    inside = false;
    return block + 2;
}

void free(void *ptr) {
    CHECK(!inside || !ptr);
}

void *calloc(size_t nmemb, size_t size) {
    volatile size_t total = nmemb * size; // Or the compiler may turn this into a call to itself.
    return malloc(total);
}

void *realloc(void *ptr, size_t size) {
    size_t old_size = ptr ? ((size_t *)ptr)[-2] : 0;
    return memcpy(malloc(size), ptr ? ptr : "", old_size < size ? old_size : size);
}

static void *allocate(void *unused) {
    cost_us = HOT_US;
    void *volatile block = malloc(1);
    cost_us = 0;
    free(block);
    return unused;
}

MODE(no_reentry) {
    void *frames[8];
    CHECK(backtrace(frames, 8) > 1 && dlopen("libm.so.6", RTLD_NOW));
    join(start_thread(allocate, 0));
}
