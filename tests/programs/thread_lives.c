// build: -pthread
// hot: hot_work
// Starts and ends threads in every way. Disturbed: a late signal, or resources run out.
#define _GNU_SOURCE
#include <threads.h>

#include "modes.h"

static void *spin(void *asynchronous) {
    if (asynchronous)
        pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
    for (volatile bool forever = true; forever;)
        if (!asynchronous)
            pthread_testcancel();
    return NULL;
}

static void *nothing(void *argument) {
    return argument;
}

static void *churn(void *rounds) {
    for (intptr_t i = 0; i != (intptr_t)rounds; i++)
        join(start_thread(nothing, 0));
    return NULL;
}

MODE(exit_while_busy) {
    hot_work(HOT_US);
    start_thread(spin, false);
    start_thread(churn, -1);
    usleep(10000);
}

static void *outlive_main(void *main_thread) {
    join((pthread_t)main_thread);
    hot_work(HOT_US);
    say_ok();
    return NULL;
}

MODE(main_exits_first) {
    start_thread(outlive_main, (intptr_t)pthread_self());
    pthread_exit(NULL);
}

MODE(cancellation) {
    for (int i = 0; i < 10; i++) {
        pthread_t thread = start_thread(spin, i % 2);
        void *result;
        usleep(3000);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(result == PTHREAD_CANCELED);
    }
    hot_work(HOT_US);
}

static void work_at_exit(void *cpu_us) {
    hot_thread(cpu_us);
}

static int c11_thread(void *key) {
    hot_work(HOT_US / 2);
    tss_set(*(tss_t *)key, (void *)(HOT_US / 2));
    return -42;
}

MODE(c11_threads) {
    thrd_t thread;
    tss_t key;
    int result;
    CHECK(tss_create(&key, work_at_exit) == thrd_success);
    CHECK(thrd_create(&thread, c11_thread, &key) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == -42);
}

MODE(thread_churn) {
    churn((void *)400);
    FILE *timers = fopen("/proc/self/timers", "r"); // Not every kernel has it.
    int count = 0;
    for (char line[256]; timers && fgets(line, sizeof line, timers);)
        count += strncmp(line, "ID:", 3) == 0;
    CHECK(count <= 1 && (!timers || fclose(timers) == 0));
    join(start_thread(hot_thread, HOT_US));
}

static pthread_barrier_t all_started;

static void *wait_for_all(void *cpu_us) {
    pthread_barrier_wait(&all_started);
    return cpu_us ? hot_thread(cpu_us) : NULL;
}

MODE(many_threads) {
    enum { COUNT = 2000 };
    static pthread_t threads[COUNT];
    pthread_attr_t attributes;
    set_limit(RLIMIT_NOFILE, 256);
    CHECK(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, 64 << 10) == 0);
    CHECK(pthread_barrier_init(&all_started, NULL, COUNT) == 0);
    for (int i = 0; i < COUNT; i++)
        CHECK(pthread_create(&threads[i], &attributes, wait_for_all,
                             i == COUNT - 1 ? (void *)HOT_US : NULL) == 0);
    for (int i = 0; i < COUNT; i++)
        join(threads[i]);
}
