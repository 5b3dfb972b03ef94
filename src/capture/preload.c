#include "capture/preload.h"

#include <libgen.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wire/records.h"

#define RUNTIME_FILE "libhotwick-runtime.so"

char *find_runtime(struct error *error) {
    AUTO_FREE char *command = realpath("/proc/self/exe", NULL);
    if (!command)
        command = realpath((const char *)getauxval(AT_EXECFN), NULL);
    if (!command) {
        error_set_errno(error, "cannot tell where hotwick is installed");
        return NULL;
    }
    const char *prefix = dirname(dirname(command));
    char *path = xasprintf("%s/lib/hotwick/" RUNTIME_FILE, strcmp(prefix, "/") ? prefix : "");
    if (access(path, R_OK) == 0)
        return path;
    error_set_errno(error, "the signal engine needs %s", path);
    free(path);
    return NULL;
}

// LD_PRELOAD has no quoting, so a path with its separators in it goes through a link.
static bool make_link(struct preload *preload, const char *runtime, struct error *error) {
    char folder[] = "/tmp/hotwick-XXXXXX";
    if (!mkdtemp(folder))
        return error_set_errno(error, "cannot make a folder in /tmp for a link to %s", runtime);
    preload->link_folder = xstrdup(folder);
    preload->library = xasprintf("%s/" RUNTIME_FILE, folder);
    return (chmod(folder, 0755) == 0 && symlink(runtime, preload->library) == 0) ||
           error_set_errno(error, "cannot link %s to %s", preload->library, runtime);
}

bool preload_init(struct preload *preload, struct error *error) {
    *preload = (struct preload){0};
    AUTO_FREE char *runtime = find_runtime(error);
    if (!runtime)
        return false;
    if (strpbrk(runtime, " :$"))
        return make_link(preload, runtime, error);
    preload->library = xstrdup(runtime);
    return true;
}

void preload_deinit(struct preload *preload) {
    if (preload->link_folder) {
        unlink(preload->library);
        rmdir(preload->link_folder);
    }
    free(preload->library);
    free(preload->link_folder);
}

void preload_apply(const struct preload *preload, const char *settings) {
    // Ours goes last: a sanitizer or an allocator that is there already needs to stay first. Under
    // another `hotwick record` it is there already, and a process must have only one.
    const char *others = getenv("LD_PRELOAD");
    if (!others || !strstr(others, RUNTIME_FILE)) {
        AUTO_FREE char *list = xasprintf("%s%s%s", others ? others : "",
                                         others && *others ? ":" : "", preload->library);
        setenv("LD_PRELOAD", list, true);
    }
    // The runtime asks for this too, but a program's own default options would replace its plea.
    const char *options = getenv("ASAN_OPTIONS");
    AUTO_FREE char *lenient =
        xasprintf("verify_asan_link_order=0%s%s", options ? ":" : "", options ? options : "");
    setenv("ASAN_OPTIONS", lenient, true);
    setenv(WIRE_VARIABLE, settings, true);
}
