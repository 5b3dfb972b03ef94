// Works until its standard input ends, and then prints "ok".
//
// The main thread spends its time in hot_function, in the zone "render" of the stream "graphics",
// inside the zone "frame". The thread "helper" spends a quarter as much in side_function, in the
// isolate "worker" with the tags "Compile" and "job", in the zone "job" of the stream "jobs".
#include <hotwick/hotwick.h>
#include <hotwick/zones.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "../programs/common.h"

#ifndef REST_MS
#define REST_MS 5
#endif

#ifndef OPENING_BURSTS // Of zones, to fill the history.
#define OPENING_BURSTS 0
#endif

// A macro, since an inlined function would be the hot one.
#define SPIN(us) \
    for (int64_t until = clock_us(CLOCK_MONOTONIC) + (us); clock_us(CLOCK_MONOTONIC) < until;) \
        for (int i = 0; i < 50000; i++) \
    __asm__ volatile("" : "+r"(i))

static atomic_bool is_ending;
static pthread_barrier_t started;

__attribute__((noinline)) static void hot_function(void) {
    SPIN(8000);
}

__attribute__((noinline)) static void side_function(void) {
    SPIN(2000);
}

static void run_job(void) {
    HWK_ZONE_IN("jobs", "job");
    side_function();
}

static void *run_helper(void *unused) {
    pthread_setname_np(pthread_self(), "helper");
    hwk_isolate_enter(hwk_isolate_create("worker"));
    hwk_set_vm_tag(hwk_tag_create("Compile"));
    hwk_set_user_tag(hwk_tag_create("job"));
    run_job();
    pthread_barrier_wait(&started);
    for (; !is_ending; usleep(15000))
        run_job();
    return unused;
}

static void draw_frame(void) {
    HWK_ZONE("frame");
    HWK_ZONE_IN("graphics", "render");
    hot_function();
}

static void mark_bursts(int count) {
    for (int i = 0; i < count; i++, usleep(5000))
        for (int j = 0; j < 5000; j++) {
            HWK_ZONE("opening");
        }
}

int main(void) {
    pthread_t helper;
    mark_bursts(OPENING_BURSTS);
    pthread_barrier_init(&started, NULL, 2);
    CHECK(pthread_create(&helper, NULL, run_helper, NULL) == 0);
    draw_frame();
    pthread_barrier_wait(&started);
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, REST_MS) <= 0)
        draw_frame();
    is_ending = true;
    pthread_join(helper, NULL);
    puts("ok");
    return 0;
}
