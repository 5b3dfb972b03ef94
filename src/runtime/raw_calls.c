// syscall and prctl, through which programs install filters and get around the other wrappers.
// Both are variadic, but every argument travels as a long.
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "runtime/interpose.h"
#include "runtime/runtime.h"

static void before_seccomp(bool strict, long filter) {
    if (runtime.signal && (strict || filter))
        respect_filter(strict ? NULL : (const struct sock_fprog *)filter);
}

static void before_prctl(long option, long mode, long filter) {
    if ((int)option == PR_SET_SECCOMP)
        before_seccomp((int)mode == SECCOMP_MODE_STRICT,
                       (int)mode == SECCOMP_MODE_FILTER ? filter : 0);
}

WRAP(int, prctl, (long option, long a, long b, long c, long d)) {
    before_prctl(option, a, b);
    return NEXT(prctl)(option, a, b, c, d);
}

static int set_kernel_mask(int how, const sigset_t *set, sigset_t *old) {
    long result =
        cpu_system_call(SYS_rt_sigprocmask, how, (long)set, (long)old, sizeof(uint64_t), 0, 0);
    if (result < 0)
        errno = (int)-result;
    return result < 0 ? -1 : 0;
}

WRAP(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
    switch (runtime.signal ? (int)number : -1) {
    case SYS_prctl:
        before_prctl(a, b, c);
        break;
    case SYS_seccomp: // libseccomp probes with strict mode and a flag, which the kernel refuses.
        before_seccomp((int)a == SECCOMP_SET_MODE_STRICT && !(int)b,
                       (int)a == SECCOMP_SET_MODE_FILTER ? c : 0);
        break;
    case SYS_rt_sigprocmask: // An invalid `how` is a known way to probe an address.
        if ((int)d == sizeof(uint64_t))
            return change_mask(set_kernel_mask, (int)a, (const sigset_t *)b, (sigset_t *)c);
        break;
    case SYS_rt_sigaction:
        if ((int)a == runtime.signal && (int)d == sizeof(uint64_t)) {
            exchange_program_action((const struct signal_action *)b, (struct signal_action *)c);
            return 0;
        }
        break;
    default:
        break;
    }
    return NEXT(syscall)(number, a, b, c, d, e, f);
}
