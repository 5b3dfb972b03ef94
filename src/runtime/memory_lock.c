// mlockall refuses a process that is larger than its limit, and the ring alone usually is. So the
// program's mappings are locked one by one, and ours are left out.
#include "runtime/memory_lock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/handover.h"
#include "runtime/interpose.h"

// Takes the lines of /proc/self/maps in turn. A library's zeroed data follows its file.
static bool is_ours(const char *line, const uintptr_t range[2], uintptr_t *library_end) {
    bool zeroed_data = range[0] == *library_end && !strchr(line, '/');
    *library_end = strstr(line, "/libhotwick-") ? range[1] : 0;
    return zeroed_data || strstr(line, "/memfd:hotwick ");
}

// Returns the size of the program's mappings, and locks them unless `flags` is 0. Unlocks ours.
static uint64_t visit_mappings(int flags) {
    long file = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return UINT64_MAX;
    uint64_t total = 0;
    char text[256] = "", line[512];
    uintptr_t library_end = 0;
    size_t length = 0;
    for (long size; (size = system_call(SYS_read, file, text, sizeof text)) > 0;) {
        for (long i = 0; i < size; i++) {
            if (length < sizeof line - 1)
                line[length++] = text[i];
            if (text[i] != '\n')
                continue;
            line[length] = '\0';
            length = 0;
            uintptr_t range[2] = {0, 0};
            const char *at = parse_hex(line, &range[0]);
            parse_hex(at + 1, &range[1]);
            if (is_ours(line, range, &library_end)) {
                (void)system_call(SYS_munlock, range[0], range[1] - range[0]);
                continue;
            }
            total += range[1] - range[0];
            if (flags)
                (void)system_call(SYS_mlock2, range[0], range[1] - range[0],
                                  flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
        }
    }
    (void)system_call(SYS_close, file);
    return total;
}

WRAP(int, mlockall, (int flags)) {
    int saved_errno = errno, result = NEXT(mlockall)(flags);
    if (!has_large_mappings() || !(flags & MCL_CURRENT))
        return result;
    if (result == 0)
        visit_mappings(0);
    if (result == 0 || errno != ENOMEM || runtime.forbidden[SYS_mlock2] ||
        visit_mappings(0) > resource_limit(RLIMIT_MEMLOCK))
        return result;
    errno = saved_errno;
    visit_mappings(flags);
    return flags & MCL_FUTURE ? NEXT(mlockall)(flags & ~MCL_CURRENT) : 0;
}
