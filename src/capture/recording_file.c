#include "capture/recording_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

static char *folder_of(const char *path) {
    AUTO_FREE char *copy = xstrdup(path);
    return xstrdup(dirname(copy));
}

// In a folder such as /tmp, only the owner of a file may rename or replace it.
static bool check_replaceable(const char *path, const char *folder, struct error *error) {
    struct stat status, folder_status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || error_set_errno(error, "cannot write %s", path);
    bool is_guarded = stat(folder, &folder_status) == 0 && folder_status.st_mode & S_ISVTX &&
                      geteuid() && geteuid() != status.st_uid && geteuid() != folder_status.st_uid;
    errno = is_guarded ? EPERM : EISDIR;
    return (!is_guarded && !S_ISDIR(status.st_mode)) ||
           error_set_errno(error, "cannot replace %s", path);
}

bool recording_file_init(struct recording_file *file, const char *path, struct error *error) {
    *file = (struct recording_file){.descriptor = -1};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return file->descriptor >= 0 || error_set_errno(error, "cannot write %s", path);
    }
    if (exists ? access(path, W_OK) != 0
               : errno != ENOENT || !*path || path[strlen(path) - 1] == '/')
        return error_set_errno(error, "cannot write %s", path);
    struct stat link;
    bool is_link = exists && lstat(path, &link) == 0 && S_ISLNK(link.st_mode);
    file->path = is_link ? realpath(path, NULL) : xstrdup(path);
    if (!file->path)
        return error_set_errno(error, "cannot write %s", path);

    AUTO_FREE char *folder = folder_of(file->path);
    AUTO_FREE char *old = xasprintf("%s.old", file->path);
    if (exists &&
        !(check_replaceable(file->path, folder, error) && check_replaceable(old, folder, error)))
        return false;
    AUTO_FREE char *temporary = xasprintf("%s/.hotwick-%d-%" PRIx64, folder, getpid(), now_ns());
    file->descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->descriptor < 0)
        return error_set_errno(error, "cannot write %s", path);
    file->temporary = xstrdup(temporary);
    return true;
}

void recording_file_deinit(struct recording_file *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
}

bool recording_file_publish(struct recording_file *file, struct error *error) {
    AUTO_FREE char *temporary = file->temporary;
    if (!temporary)
        return true;
    file->temporary = NULL;
    AUTO_FREE char *old = xasprintf("%s.old", file->path);
    if ((rename(file->path, old) == 0 || errno == ENOENT) && rename(temporary, file->path) == 0)
        return true;
    return error_set_errno(error, "the recording is in %s, since it could not replace %s",
                           temporary, file->path);
}
