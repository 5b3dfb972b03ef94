// build: -pthread
// hot: hot_work
// Works while its ring is overwritten, or while the collector is stopped or dead.
#define _GNU_SOURCE
#include "modes.h"

static void scribble(size_t from, size_t size, int byte) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096] = "";
    while (!strstr(line, "memfd:hotwick"))
        CHECK(fgets(line, sizeof line, maps));
    fclose(maps);
    for (int i = 0; i < 20; i++) {
        memset((char *)strtoull(line, NULL, 16) + from, byte, size);
        hot_work(HOT_US / 20);
    }
    usleep(200000);
}

STEP(zero_all) {
    hot_work(HOT_US / 4);
    scribble(0, 1 << 20, 0);
}

STEP(fill_all) {
    scribble(0, 1 << 20, 0xab);
}

STEP(fill_records) {
    scribble(PAGE, 1 << 20, 0xff);
}

// Each sample is so large that a ring holds few.
static void work_on_deep_stack(int64_t cpu_us) {
    volatile char frame[400 << 10];
    for (size_t i = 0; i < sizeof frame; i += PAGE)
        frame[i] = 1;
    hot_work(cpu_us);
    CHECK(frame[0] == 1);
}

static long resident_kib(void) {
    FILE *file = fopen("/proc/self/statm", "r");
    long pages;
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1 && fclose(file) == 0);
    return pages * PAGE / 1024;
}

STEP(stop_collector) {
    hot_work(HOT_US);
    long before_kib = resident_kib();
    CHECK(kill(getppid(), SIGSTOP) == 0);
    work_on_deep_stack(5 * HOT_US);
    CHECK(kill(getppid(), SIGCONT) == 0);
    CHECK(resident_kib() - before_kib < 20 << 10); // One ring's worth.
    hot_work(HOT_US);
}

STEP(kill_collector) {
    CHECK(kill(getppid(), SIGKILL) == 0);
    work_on_deep_stack(3 * HOT_US);
    join(start_thread(hot_thread, HOT_US));
    CHECK(system("true") == 0);
}
