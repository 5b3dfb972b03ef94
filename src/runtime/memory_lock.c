// mlockall refuses a process that is larger than its limit, and the ring alone usually is. So the
// program's mappings are locked one by one, and ours are left out.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/interpose.h"
#include "runtime/runtime.h"

static bool is_ours(uintptr_t start, uintptr_t end) {
    uintptr_t slots = (uintptr_t)&runtime.threads[MAX_THREADS / 2];
    return start == (uintptr_t)runtime.ring.header || (start <= slots && slots < end);
}

// Returns the size of the program's mappings, and locks them unless `flags` is 0.
static uint64_t visit_mappings(int flags) {
    long file = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return UINT64_MAX;
    uint64_t total = 0;
    char text[256] = "", line[40];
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
            if (is_ours(range[0], range[1]))
                continue;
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
    if (!runtime.signal || !(flags & MCL_CURRENT))
        return result;
    if (result == 0 && runtime.ring.header)
        (void)system_call(SYS_munlock, runtime.ring.header,
                          RING_HEADER_SIZE + runtime.ring.capacity);
    if (result == 0 || errno != ENOMEM || runtime.forbidden[SYS_mlock2] ||
        visit_mappings(0) > resource_limit(RLIMIT_MEMLOCK))
        return result;
    errno = saved_errno;
    visit_mappings(flags);
    return flags & MCL_FUTURE ? NEXT(mlockall)(flags & ~MCL_CURRENT) : 0;
}
