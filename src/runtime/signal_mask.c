// Keeps our signal deliverable while the program believes that it has blocked it.
#include <poll.h>

#include "runtime/interpose.h"
#include "runtime/runtime.h"

// A set with more signals than this means "all of them", not a wish for ours.
enum { MANY_SIGNALS = 24 };

static bool has_our_signal(const sigset_t *set) {
    return current_thread && set && *(const signal_bits *)set & signal_bit(runtime.signal);
}

static bool singles_out_our_signal(const sigset_t *set) {
    return has_our_signal(set) && __builtin_popcountl(*(const signal_bits *)set) <= MANY_SIGNALS;
}

static void change_our_signal(int how) {
    uint64_t ours = signal_bit(runtime.signal);
    (void)system_call(SYS_rt_sigprocmask, how, &ours, NULL, sizeof ours);
}

static uint64_t read_kernel_mask(uint64_t fallback) {
    uint64_t mask = fallback;
    (void)system_call(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return mask;
}

void open_signal(struct sampled_thread *thread) {
    uint64_t mask = read_kernel_mask(0);
    thread->mask = (struct program_mask){mask & signal_bit(runtime.signal), other_signals(mask)};
    if (thread->mask.blocks_signal)
        reopen_signal();
}

void reopen_signal(void) {
    change_our_signal(SIG_UNBLOCK);
}

// That is not in the usual place for a vfork child.
static struct program_mask *callers_mask(struct sampled_thread *thread) {
    int pid = (int)system_call(SYS_getpid);
    if (pid == runtime.pid || pid < 0)
        return &thread->mask;
    if (thread->child_pid != pid) {
        thread->child_pid = pid;
        thread->child_mask = thread->mask;
    }
    return &thread->child_mask;
}

bool apply_program_mask(void) {
    if (!current_thread)
        return false;
    const struct program_mask *mask = callers_mask(current_thread);
    uint64_t kernel_mask = read_kernel_mask(mask->others);
    if (kernel_mask & signal_bit(runtime.signal) || !program_blocks_signal(mask, kernel_mask))
        return false;
    change_our_signal(SIG_BLOCK);
    return true;
}

int change_mask(mask_setter apply, int how, const sigset_t *set, sigset_t *old) {
    struct sampled_thread *thread = current_thread;
    if (!thread || (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return apply(how, set, old);
    if (how != SIG_UNBLOCK && singles_out_our_signal(set))
        make_way();
    uint64_t ours = signal_bit(runtime.signal), wanted = set ? *(const signal_bits *)set : 0;
    struct program_mask *mask = callers_mask(thread);
    uint64_t before = read_kernel_mask(mask->others);
    bool was_blocked = program_blocks_signal(mask, before);
    sigset_t changed = {0};
    if (set) {
        before = (before & ~ours) | (was_blocked ? ours : 0);
        uint64_t after = how == SIG_SETMASK ? wanted
                         : how == SIG_BLOCK ? before | wanted
                                            : before & ~wanted;
        // First, since the call may deliver a signal.
        *mask = (struct program_mask){after & ours, other_signals(after)};
        *(signal_bits *)&changed = how == SIG_UNBLOCK ? wanted : wanted & ~ours;
    }
    int result = apply(how, set ? &changed : NULL, old);
    if (result == 0 && old && was_blocked)
        *(signal_bits *)old |= ours;
    return result;
}

WRAP(int, sigprocmask, (int how, const sigset_t *set, sigset_t *old)) {
    return change_mask(NEXT(sigprocmask), how, set, old);
}

WRAP(int, pthread_sigmask, (int how, const sigset_t *set, sigset_t *old)) {
    return change_mask(NEXT(pthread_sigmask), how, set, old);
}

// The calls below could see a timer signal on a thread that has blocked it behind our back.

WRAP(int, sigtimedwait, (const sigset_t *set, siginfo_t *info, const struct timespec *timeout)) {
    if (!has_our_signal(set))
        return NEXT(sigtimedwait)(set, info, timeout);
    siginfo_t own_info;
    info = info ? info : &own_info;
    int number;
    do // A timer signal can only be pending from the start, so the time-out is still whole.
        number = NEXT(sigtimedwait)(set, info, timeout);
    while (number == runtime.signal && is_timer_signal(info));
    if (number == runtime.signal && current_thread->mask.blocks_signal)
        reopen_signal();
    return number;
}

WRAP(int, sigwaitinfo, (const sigset_t *set, siginfo_t *info)) {
    return has_our_signal(set) ? wrap_sigtimedwait(set, info, NULL) : NEXT(sigwaitinfo)(set, info);
}

WRAP(int, sigwait, (const sigset_t *set, int *number)) {
    if (!has_our_signal(set))
        return NEXT(sigwait)(set, number);
    int saved_errno = errno, result;
    do
        result = wrap_sigtimedwait(set, NULL, NULL);
    while (result < 0 && errno == EINTR);
    int failure = result < 0 ? errno : 0;
    if (!failure)
        *number = result;
    errno = saved_errno;
    return failure;
}

WRAP(int, signalfd, (int descriptor, const sigset_t *set, int flags)) {
    if (singles_out_our_signal(set))
        make_way();
    if (singles_out_our_signal(set) && in_own_process()) { // It would read our timers' signals.
        stop_all_threads();
        report_trouble(TROUBLE_SIGNAL_TAKEN);
    }
    if (!has_our_signal(set) || singles_out_our_signal(set))
        return NEXT(signalfd)(descriptor, set, flags);
    sigset_t changed = {0};
    *(signal_bits *)&changed = *(const signal_bits *)set & ~signal_bit(runtime.signal);
    return NEXT(signalfd)(descriptor, &changed, flags);
}

// These calls wait under a mask of their own, which the handler cannot see.
#define WRAP_MASKED_WAIT(name, parameters, arguments) \
    WRAP(int, name, parameters) { \
        struct sampled_thread *thread = current_thread; \
        if (!thread || !set || has_our_signal(set) || !thread->mask.blocks_signal) \
            return NEXT(name) arguments; \
        thread->waits_with_signal_open = true; \
        int result = NEXT(name) arguments; \
        thread->waits_with_signal_open = false; \
        return result; \
    }

WRAP_MASKED_WAIT(sigsuspend, (const sigset_t *set), (set))
WRAP_MASKED_WAIT(ppoll, (void *files, nfds_t count, const void *timeout, const sigset_t *set),
                 (files, count, timeout, set))
WRAP_MASKED_WAIT(pselect,
                 (int count, void *in, void *out, void *urgent, const void *timeout,
                  const sigset_t *set),
                 (count, in, out, urgent, timeout, set))
WRAP_MASKED_WAIT(epoll_pwait, (int file, void *events, int count, int timeout, const sigset_t *set),
                 (file, events, count, timeout, set))
