// Serves its own profile, and obeys one command for each line of input. Each answer is one line.
#include <hotwick/hotwick.h>
#include <hotwick/zones.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

__attribute__((noinline)) static void hot_loop(void) {
    int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 150 * NS_PER_MS;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

static void enter_zone(void) {
    HWK_ZONE_IN("graphics", "render");
}

static int note_zone(void *found, const void *bytes, size_t size) {
    *(bool *)found |= memmem(bytes, size, "\"render\"", strlen("\"render\"")) != NULL;
    return 0;
}

// Whether a zone of the stream "graphics" gets into a profile.
static bool records_zone(void) {
    bool found = false;
    hwk_profile_start("", HWK_KEEP_SAMPLES);
    enter_zone();
    hwk_profile *profile = hwk_profile_stop("");
    hwk_profile_write(profile,
                      &(hwk_write_options){.size = sizeof(hwk_write_options), .format = "trace"},
                      note_zone, &found);
    hwk_profile_delete(profile);
    return found;
}

// Makes ten blocks of 64 bytes, and frees one.
static void allocate(void) {
    static char pool[4096], *next = pool;
    hwk_class cells = hwk_class_create("Cell");
    for (int i = 0; i < 10; i++, next += 64)
        hwk_allocated(cells, next, 64);
    hwk_freed(next - 64);
}

static void serve(const char *address) {
    hwk_urls urls = {.size = sizeof urls};
    hwk_status status = hwk_serve(address, &urls);
    if (status == HWK_OK)
        printf("%s %s %s", urls.devtools, urls.vm_service, hwk_last_warning());
    else
        printf("error %d: %s", status, hwk_last_error());
}

// The child must have no descriptor of the server's, and be able to serve by itself.
static void fork_and_serve(int free_descriptor) {
    pid_t child = fork();
    if (!child) {
        hwk_urls urls = {.size = sizeof urls};
        hwk_serve_stop();
        bool is_fine = dup(0) == free_descriptor && hwk_serve(NULL, &urls) == HWK_OK;
        hwk_shutdown();
        _exit(!is_fine);
    }
    int status = -1;
    waitpid(child, &status, 0);
    printf("%d", status);
}

int main(void) {
    int free_descriptor = dup(0);
    close(free_descriptor);
    for (char line[256]; fgets(line, sizeof line, stdin); puts(""), fflush(stdout)) {
        const char *command = strtok(line, " \n"), *argument = strtok(NULL, " \n");
        if (strcmp(command, "init") == 0)
            printf("%d", hwk_init(&(hwk_options){.size = sizeof(hwk_options),
                                                 .allocation_interval = 1,
                                                 .engine = strcmp(argument, "perf") == 0
                                                               ? HWK_ENGINE_PERF
                                                               : HWK_ENGINE_SIGNAL}));
        else if (strcmp(command, "serve") == 0)
            serve(argument);
        else if (strcmp(command, "work") == 0)
            hot_loop();
        else if (strcmp(command, "allocate") == 0)
            allocate();
        else if (strcmp(command, "zone") == 0)
            printf("%d", records_zone());
        else if (strcmp(command, "off") == 0)
            HWK_STREAM_ENABLE("graphics", 0);
        else if (strcmp(command, "fork") == 0)
            fork_and_serve(free_descriptor);
        else if (strcmp(command, "interval") == 0)
            printf("%d", hwk_set_interval(NS_PER_MS));
        else if (strcmp(command, "stop") == 0)
            hwk_serve_stop();
        else if (strcmp(command, "shutdown") == 0)
            hwk_shutdown();
    }
    return 0;
}
