#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

enum { MAX_LINKS = 40 };

bool is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static char *beside(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return xasprintf("%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

static bool is_in_proc(const char *path) {
    AUTO_FREE char *folder = beside(path, ".");
    struct statfs system;
    return statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// Where a chain of links ends, even if nothing is there yet. Null for the likes of /dev/stdout,
// which stand for an open descriptor rather than for a name.
static char *follow_links(const char *path) {
    char *current = xstrdup(path);
    for (int i = 0; i < MAX_LINKS && !is_in_proc(current); i++) {
        char link[PATH_MAX + 1] = "";
        if (readlink(current, link, PATH_MAX) < 0)
            return current;
        char *next = *link == '/' ? xstrdup(link) : beside(current, link);
        free(current);
        current = next;
    }
    free(current);
    return NULL;
}

// Prefers a file without a name, which leaves nothing behind however the process ends.
static int create_temporary(struct output_file *output) {
    AUTO_FREE char *name = xasprintf(".hotwick-%d-%" PRIx64, getpid(), (uint64_t)now_ns());
    AUTO_FREE char *folder = beside(output->target, ".");
    output->temporary = beside(output->target, name);
    if (access("/proc/self/fd", F_OK) == 0) {
        int descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
        if (descriptor >= 0)
            return descriptor;
    }
    int descriptor = open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    output->has_temporary = descriptor >= 0;
    return descriptor;
}

static int open_path(struct output_file *output, const char *path) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return -1;
    if (!exists || S_ISREG(old.st_mode))
        output->target = follow_links(path);
    if (!output->target) {
        int append = exists && S_ISREG(old.st_mode) ? O_APPEND : 0;
        return open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC | append);
    }
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
        return -1;
    int descriptor = create_temporary(output);
    if (descriptor >= 0 && exists) {
        // Neither is possible on every file system, nor the first for every user.
        (void)!fchown(descriptor, old.st_uid, old.st_gid);
        fchmod(descriptor, old.st_mode & 0777);
    }
    return descriptor;
}

bool output_file_init(struct output_file *output, const char *path, struct error *error) {
    bool standard = strcmp(path, "-") == 0;
    *output = (struct output_file){.name = standard ? "standard output" : path};
    int descriptor = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_path(output, path);
    if (descriptor >= 0)
        output->stream = fdopen(descriptor, "w");
    if (output->stream)
        return true;
    error_set_errno(error, "cannot write %s", output->name);
    if (descriptor >= 0)
        close(descriptor);
    return false;
}

void output_file_deinit(struct output_file *output) {
    if (output->stream)
        fclose(output->stream);
    if (output->has_temporary)
        unlink(output->temporary);
    free(output->target);
    free(output->temporary);
    *output = (struct output_file){0};
}

static bool name_temporary(struct output_file *output) {
    AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", fileno(output->stream));
    if (!output->has_temporary)
        output->has_temporary =
            linkat(AT_FDCWD, self, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) == 0;
    return output->has_temporary;
}

static bool finish(struct output_file *output) {
    FILE *stream = output->stream;
    if (fflush(stream) || ferror(stream))
        return false;
    if (output->target && ((fsync(fileno(stream)) && errno != EINVAL) || !name_temporary(output)))
        return false;
    output->stream = NULL;
    if (fclose(stream) || (output->target && rename(output->temporary, output->target)))
        return false;
    output->has_temporary = false;
    return true;
}

bool output_file_commit(struct output_file *output, struct error *error) {
    return finish(output) || error_set_errno(error, "cannot write %s", output->name);
}
