// The calls after which what the sampler does could harm the program. Some are variadic, but every
// argument travels as a long.
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "runtime/alloc/hooks.h"
#include "runtime/handover.h"
#include "runtime/memory_lock.h"

bool has_large_mappings(void) {
    return hooks_are_wanted();
}

WRAP(int, mprotect, (void *address, size_t size, int protection)) {
    int result = NEXT(mprotect)(address, size, protection);
    if (!(protection & PROT_READ))
        stack_protections++;
    return result;
}

// A filter may kill for any call. From now on we make none, nor in the programs that this starts.
static void before_seccomp(void) {
    if (!hooks_are_wanted())
        return;
    sampler_report_hooks(HOOKS_SANDBOXED);
    for (int call = 0; call < MAX_SYSTEM_CALL; call++)
        runtime.forbidden[call] = true;
    char *settings = find_variable(WIRE_MARKS_VARIABLE);
    if (settings && *settings)
        *settings = '-';
}

static void before_prctl(long option, long mode, long filter) {
    if ((int)option == PR_SET_SECCOMP &&
        ((int)mode == SECCOMP_MODE_STRICT || ((int)mode == SECCOMP_MODE_FILTER && filter)))
        before_seccomp();
}

WRAP(int, prctl, (long option, long a, long b, long c, long d)) {
    before_prctl(option, a, b);
    return NEXT(prctl)(option, a, b, c, d);
}

// libseccomp probes with a null filter, and with strict mode and a flag. The kernel refuses both.
WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
    if ((int)number == SYS_prctl)
        before_prctl(a, b, c);
    else if ((int)number == SYS_seccomp && (((int)a == SECCOMP_SET_MODE_STRICT && !(int)b) ||
                                            ((int)a == SECCOMP_SET_MODE_FILTER && c)))
        before_seccomp();
    return NEXT(syscall)(number, a, b, c, d, e, f);
}
