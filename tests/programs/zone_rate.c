// build: -pthread
// Makes zones at high rates (x86-64).
//   zone_rate run THREADS ZONES RATE   ZONES on each thread, RATE a second on each; 0 is flat out.
//                                      Prints the rate that it reached, over all threads.
//   zone_rate cost PAIRS               Prints lines of nanoseconds: an empty loop, the floor, a
//   zone.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "../../include/hotwick/zones.h"
#include "common.h"

enum { NEST = 4, BATCH = 10000, TIMED = 50000, FLOOR_WORDS = 4096, MOST_THREADS = 64 };

static long zone_count, rate;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sleep_until(int64_t ns) {
    struct timespec until = {ns / 1000000000, ns % 1000000000};
    if (ns > now_ns())
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static __attribute__((noinline)) void leaf(void) {
    HWK_FUNCTION();
}

static void *make_zones(void *unused) {
    int64_t start_ns = now_ns();
    for (long made = 0; made < zone_count; made += NEST) {
        if (rate && made % BATCH == 0)
            sleep_until(start_ns + made * 1000000000 / rate);
        HWK_ZONE("outer");
        {
            HWK_ZONE("first");
            leaf();
        }
        HWK_ZONE("second");
    }
    return unused;
}

static __attribute__((noinline)) void empty_loop(void) {
    for (int i = 0; i < TIMED; i++)
        __asm__ volatile("" : : : "memory");
}

static __attribute__((noinline)) void floor_loop(void) {
    static volatile uint64_t words[FLOOR_WORDS] __attribute__((used));
    for (unsigned i = 0; i < 2 * TIMED; i += 2) {
        words[i % FLOOR_WORDS] = __rdtsc();
        __asm__ volatile("" : : : "memory");
        words[i % FLOOR_WORDS + 1] = __rdtsc();
    }
}

static __attribute__((noinline)) void zone_loop(void) {
    for (int i = 0; i < TIMED; i++) {
        HWK_ZONE("timed");
        __asm__ volatile("" : : : "memory");
    }
}

static double time_loop(void (*loop)(void)) {
    int64_t start_ns = now_ns();
    loop();
    return (double)(now_ns() - start_ns) / TIMED;
}

int main(int argc, char **argv) {
    int64_t start_ns = now_ns();
    if (argc == 3 && strcmp(argv[1], "cost") == 0) {
        for (long pair = strtol(argv[2], NULL, 10); pair > 0; pair--) {
            double empty = time_loop(empty_loop);
            double first = time_loop(pair % 2 ? floor_loop : zone_loop);
            double second = time_loop(pair % 2 ? zone_loop : floor_loop);
            printf("%.3f %.3f %.3f\n", empty, pair % 2 ? first : second, pair % 2 ? second : first);
            time_loop(floor_loop); // Keeps the rate near 10 million a second, and the CPU awake.
        }
        return 0;
    }
    CHECK(argc == 5 && strcmp(argv[1], "run") == 0);
    long thread_count = strtol(argv[2], NULL, 10);
    zone_count = strtol(argv[3], NULL, 10);
    rate = strtol(argv[4], NULL, 10);
    CHECK(thread_count <= MOST_THREADS && zone_count % NEST == 0);
    pthread_t threads[MOST_THREADS];
    for (long i = 0; i < thread_count; i++)
        CHECK(pthread_create(&threads[i], NULL, make_zones, NULL) == 0);
    for (long i = 0; i < thread_count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    printf("%.0f\n", 1e9 * (double)(thread_count * zone_count) / (double)(now_ns() - start_ns));
    return 0;
}
