#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

#define LIBRARY "libdebuginfod.so.1"
#define DEFAULT_TIMEOUT_NS (10 * NS_PER_S)

// A server that trickles gets this many time-outs' worth for one file.
enum { TIMEOUTS_PER_FILE = 30 };

struct client;
typedef int progress_callback(struct client *, long, long);

struct debuginfod {
    struct client *client;
    void (*end)(struct client *);
    int (*find)(struct client *, const char *build_id, int size, char **path);
    char *problem;
    int64_t timeout_ns, started_ns, progressed_ns;
    long received;
    bool timed_out;
};

static _Thread_local struct debuginfod *fetching;

struct debuginfod *debuginfod_create(const struct symbol_options *options) {
    if (!options->debuginfod)
        return NULL;
    struct debuginfod *debuginfod = xcalloc(1, sizeof *debuginfod);
    debuginfod->timeout_ns =
        options->debuginfod_timeout_ns > 0 ? options->debuginfod_timeout_ns : DEFAULT_TIMEOUT_NS;
    return debuginfod;
}

void debuginfod_destroy(struct debuginfod *debuginfod) {
    if (!debuginfod)
        return;
    if (debuginfod->client)
        debuginfod->end(debuginfod->client);
    free(debuginfod->problem);
    free(debuginfod);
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
    fetching->timed_out = now - fetching->progressed_ns > fetching->timeout_ns ||
                          (now - fetching->started_ns) / TIMEOUTS_PER_FILE > fetching->timeout_ns;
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

char *debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id) {
    if (debuginfod->problem || build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    const char *problem = debuginfod->client ? NULL : start_client(debuginfod);
    if (problem) {
        debuginfod->problem = xstrdup(problem);
        return NULL;
    }
    fetching = debuginfod;
    debuginfod->started_ns = debuginfod->progressed_ns = now_ns();
    debuginfod->received = 0;
    char *path = NULL, buffer[128];
    int result = debuginfod->find(debuginfod->client, build_id, 0, &path);
    if (result >= 0) {
        close(result);
        return path;
    }
    if (debuginfod->timed_out)
        debuginfod->problem = xstrdup("the server took too long");
    else if (result != -ENOENT)
        debuginfod->problem =
            xasprintf("a request failed (%s)", strerror_r(-result, buffer, sizeof buffer));
    return NULL;
}

const char *debuginfod_problem(const struct debuginfod *debuginfod) {
    return debuginfod ? debuginfod->problem : NULL;
}
