#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

#define LIBRARY "libdebuginfod.so.1"
#define DEFAULT_TIMEOUT_NS (10 * NS_PER_S)
// How long the library gets to notice a time-out by itself.
#define GRACE_NS (2 * NS_PER_S)

// A server that trickles gets this many time-outs' worth for one file.
enum { TIMEOUTS_PER_FILE = 30 };

struct client;
typedef int progress_callback(struct client *, long, long);

// Each request runs in a thread that can be left behind, because libdebuginfod 0.192 offers no way
// to cancel one before a server answers. Such a thread shares this, and no request follows it.
struct debuginfod {
    atomic_int owners;
    struct client *client;
    void (*end)(struct client *);
    int (*find)(struct client *, const char *build_id, int size, char **path);
    char *problem;
    int64_t timeout_ns;

    // The latest request.
    char *build_id, *path;
    int64_t started_ns;
    _Atomic int64_t progressed_ns;
    long received;
    int result;
    bool timed_out;
};

static _Thread_local struct debuginfod *fetching;

struct debuginfod *debuginfod_create(const struct symbol_options *options) {
    if (!options->debuginfod)
        return NULL;
    struct debuginfod *debuginfod = xcalloc(1, sizeof *debuginfod);
    debuginfod->owners = 1;
    debuginfod->timeout_ns =
        options->debuginfod_timeout_ns > 0 ? options->debuginfod_timeout_ns : DEFAULT_TIMEOUT_NS;
    return debuginfod;
}

void debuginfod_destroy(struct debuginfod *debuginfod) {
    if (!debuginfod || --debuginfod->owners)
        return;
    if (debuginfod->client)
        debuginfod->end(debuginfod->client);
    free(debuginfod->problem);
    free(debuginfod->build_id);
    free(debuginfod->path);
    free(debuginfod);
}

static bool is_overdue(const struct debuginfod *debuginfod, int64_t now) {
    return now - debuginfod->progressed_ns > debuginfod->timeout_ns ||
           (now - debuginfod->started_ns) / TIMEOUTS_PER_FILE > debuginfod->timeout_ns;
}

// Called about once a second. A total of 0 means that no file is arriving, and that the first
// number merely counts calls.
static int should_give_up(struct client *client, long received, long total) {
    (void)client;
    int64_t now = now_ns();
    if (total && received > fetching->received) {
        fetching->received = received;
        fetching->progressed_ns = now;
    }
    fetching->timed_out = is_overdue(fetching, now);
    return fetching->timed_out;
}

static const char *start_client(struct debuginfod *debuginfod) {
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls)
        return "DEBUGINFOD_URLS names no server";
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return LIBRARY " is not installed (Debian's package is libdebuginfod1)";
    struct client *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*watch)(struct client *, progress_callback *) =
        dlsym(library, "debuginfod_set_progressfn");
    debuginfod->end = dlsym(library, "debuginfod_end");
    debuginfod->find = dlsym(library, "debuginfod_find_debuginfo");
    dlclose(library);
    if (!begin || !watch || !debuginfod->end || !debuginfod->find ||
        !(debuginfod->client = begin()))
        return LIBRARY " cannot be used";
    watch(debuginfod->client, should_give_up);
    return NULL;
}

static void *request(void *argument) {
    struct debuginfod *debuginfod = fetching = argument;
    debuginfod->result =
        debuginfod->find(debuginfod->client, debuginfod->build_id, 0, &debuginfod->path);
    if (debuginfod->result >= 0)
        close(debuginfod->result);
    debuginfod_destroy(debuginfod);
    return NULL;
}

// False if the request was left running.
static bool await_request(struct debuginfod *debuginfod) {
    pthread_t thread;
    debuginfod->owners++;
    int error = pthread_create(&thread, NULL, request, debuginfod);
    if (error) {
        debuginfod->owners--;
        debuginfod->result = -error;
        return true;
    }
    while (!is_overdue(debuginfod, now_ns() - GRACE_NS)) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec++;
        if (pthread_timedjoin_np(thread, NULL, &until) == 0)
            return true;
    }
    pthread_detach(thread);
    return false;
}

char *debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id) {
    if (debuginfod->problem || build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    const char *problem = debuginfod->client ? NULL : start_client(debuginfod);
    if (problem) {
        debuginfod->problem = xstrdup(problem);
        return NULL;
    }
    free(debuginfod->build_id);
    debuginfod->build_id = xstrdup(build_id);
    debuginfod->started_ns = now_ns();
    debuginfod->progressed_ns = debuginfod->started_ns;
    debuginfod->received = 0;
    debuginfod->timed_out = false;
    bool ended = await_request(debuginfod);
    if (ended && debuginfod->result >= 0) {
        char *path = debuginfod->path;
        debuginfod->path = NULL;
        return path;
    }
    char buffer[128];
    if (!ended || debuginfod->timed_out)
        debuginfod->problem = xstrdup("the server took too long");
    else if (debuginfod->result != -ENOENT)
        debuginfod->problem = xasprintf("a request failed (%s)",
                                        strerror_r(-debuginfod->result, buffer, sizeof buffer));
    return NULL;
}

const char *debuginfod_problem(const struct debuginfod *debuginfod) {
    return debuginfod ? debuginfod->problem : NULL;
}
