// Streams its own trace to standard output, and says on standard error what it saw.
// Usage: traced_program plain|refusing|stuck|flooding|reentrant|tree
#include <hotwick/hotwick.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static const char *mode;
static atomic_int calls;
static atomic_bool saw_work, is_released;

static bool is(const char *name) {
    return strcmp(mode, name) == 0;
}

static int print(void *context, const void *bytes, size_t size) {
    return fwrite(bytes, 1, size, context) != size;
}

static int receive(void *context, const void *bytes, size_t size) {
    calls++;
    while (is("stuck") || (is("flooding") && !is_released))
        usleep(1000);
    if (is("reentrant"))
        hwk_profile_delete(hwk_history(0, 0));
    if (memmem(bytes, size, "\"traced_work\"", strlen("\"traced_work\"")))
        saw_work = true;
    return is("refusing") || (!is("flooding") && print(context, bytes, size)) ||
           (is("flooding") && memmem(bytes, size, "trace-cut", strlen("trace-cut")) &&
            fputs("cut", context) < 0);
}

__attribute__((noinline)) static void traced_work(hwk_site *site) {
    uint64_t zone = hwk_zone_begin(site);
    for (int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 20 * NS_PER_MS;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (volatile int i = 0; i < 100000; i++) {
        }
    hwk_zone_end(zone);
}

// About 50 MB of texts. Each look at the history drains the marks, so that none is lost before.
static void flood(hwk_site *site) {
    char text[200];
    memset(text, 'x', sizeof text);
    for (int round = 0; round < 50; round++) {
        uint64_t zone = hwk_zone_begin(site);
        for (int i = 0; i < 5000; i++)
            hwk_zone_text(text, sizeof text);
        hwk_zone_end(zone);
        hwk_profile_delete(hwk_history(now_ns(), 0));
    }
}

static int write_tree(hwk_site *site) {
    if (hwk_init(NULL) != HWK_OK || hwk_profile_start("tree", 0) != HWK_OK)
        return 1;
    for (int i = 0; i < 5; i++)
        traced_work(site);
    hwk_profile *profile = hwk_profile_stop("tree");
    hwk_write_options options = {.size = sizeof options, .format = "trace"};
    hwk_status status = hwk_profile_write(profile, &options, print, stdout);
    hwk_profile_delete(profile);
    hwk_shutdown();
    return status != HWK_OK;
}

int main(int argc, char **argv) {
    mode = argc > 1 ? argv[1] : "plain";
    hwk_site *site = hwk_site_create(HWK_SITE_SECTION, "step", NULL, NULL, 0);
    if (is("tree"))
        return write_tree(site);
    hwk_options options = {
        .size = sizeof options, .trace_callback = receive, .trace_context = stdout};
    if (hwk_init(&options) != HWK_OK)
        return 1;
    bool prints = is("plain") || is("reentrant");
    int zones = 0;
    for (; zones < 5 || (prints ? !saw_work : !calls); zones++)
        traced_work(site);
    if (is("flooding"))
        flood(site);
    if (fork() == 0) { // The child has no trace to wait for.
        hwk_shutdown();
        _exit(0);
    }
    wait(NULL);

    hwk_profile *history = hwk_history(0, 0);
    hwk_profile_info info = {.size = sizeof info};
    hwk_profile_get_info(history, &info);
    hwk_profile_delete(history);
    is_released = true;
    hwk_shutdown();
    fprintf(stderr, "{\"zones\":%d,\"calls\":%d,\"historyUs\":%ld,\"warning\":\"%s\"}\n", zones,
            calls, info.cpu_ns / NS_PER_US, hwk_last_warning());
    return 0;
}
