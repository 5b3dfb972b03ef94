#include "runtime/handler/state.h"

struct runtime runtime;
__thread struct sampled_thread *current_thread __attribute__((tls_model("initial-exec")));

int64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    if (system_call(SYS_clock_gettime, clock, &time) < 0)
        return -1;
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

struct ring_record *begin_record(enum wire_type type, int tid, uint64_t size) {
    if (!runtime.ring.header)
        return NULL;
    int64_t time_ns = read_clock(CLOCK_MONOTONIC);
    struct ring_record *record = ring_reserve(&runtime.ring, type, size);
    if (record) {
        record->time_ns = time_ns;
        record->tid = tid;
    }
    return record;
}

void report_trouble(enum ring_trouble trouble) {
    if (runtime.ring.header)
        runtime.ring.header->troubles |= trouble;
}

void stop_timer(struct sampled_thread *thread) {
    int timer = atomic_exchange(&thread->timer, NO_TIMER);
    if (timer != NO_TIMER)
        (void)system_call(SYS_timer_delete, timer);
}
