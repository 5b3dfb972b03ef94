// Keeps our signal deliverable while the program believes that it has blocked it.
#include "runtime/interpose.h"
#include "runtime/runtime.h"

// A set with more signals than this means "all of them", not a wish for ours.
enum { MANY_SIGNALS = 24 };

// Returns the mask before the change.
static uint64_t change_our_signal(int how) {
    uint64_t ours = signal_bit(runtime.signal), old = 0;
    (void)system_call(SYS_rt_sigprocmask, how, &ours, &old, sizeof ours);
    return old;
}

void open_signal(struct sampled_thread *thread) {
    uint64_t mask = 0;
    (void)system_call(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    if (mask & signal_bit(runtime.signal)) {
        thread->blocks_signal = true;
        reopen_signal();
    }
}

void reopen_signal(void) {
    change_our_signal(SIG_UNBLOCK);
}

// Where the caller's belief is kept. That is not in the usual place for a vfork child.
static bool *blocked_flag(struct sampled_thread *thread) {
    int pid = (int)system_call(SYS_getpid);
    if (pid == runtime.pid || pid < 0)
        return &thread->blocks_signal;
    if (thread->child_pid != pid) {
        thread->child_pid = pid;
        thread->child_blocks_signal = thread->blocks_signal;
    }
    return &thread->child_blocks_signal;
}

bool apply_program_mask(void) {
    return current_thread && *blocked_flag(current_thread) &&
           !(change_our_signal(SIG_BLOCK) & signal_bit(runtime.signal));
}

int change_mask(mask_setter apply, int how, const sigset_t *set, sigset_t *old) {
    struct sampled_thread *thread = current_thread;
    if (!thread || (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return apply(how, set, old);
    uint64_t ours = signal_bit(runtime.signal);
    bool named = set && *(const signal_bits *)set & ours;
    if (!named && !thread->blocks_signal && !thread->child_pid)
        return apply(how, set, old);

    bool *blocked = blocked_flag(thread), was_blocked = *blocked;
    sigset_t changed = {0};
    if (set) {
        *(signal_bits *)&changed = *(const signal_bits *)set & (how == SIG_UNBLOCK ? ~0ul : ~ours);
        if (named || how == SIG_SETMASK)
            *blocked = named && how != SIG_UNBLOCK;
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

static bool waits_for_our_signal(const sigset_t *set) {
    return current_thread && set && *(const signal_bits *)set & signal_bit(runtime.signal);
}

WRAP(int, sigtimedwait, (const sigset_t *set, siginfo_t *info, const struct timespec *timeout)) {
    if (!waits_for_our_signal(set))
        return NEXT(sigtimedwait)(set, info, timeout);
    siginfo_t own_info;
    info = info ? info : &own_info;
    int number;
    do // A timer signal can only be pending from the start, so the time-out is still whole.
        number = NEXT(sigtimedwait)(set, info, timeout);
    while (number == runtime.signal && is_timer_signal(info));
    if (number == runtime.signal && current_thread->blocks_signal)
        reopen_signal();
    return number;
}

WRAP(int, sigwaitinfo, (const sigset_t *set, siginfo_t *info)) {
    return waits_for_our_signal(set) ? wrap_sigtimedwait(set, info, NULL)
                                     : NEXT(sigwaitinfo)(set, info);
}

WRAP(int, sigwait, (const sigset_t *set, int *number)) {
    if (!waits_for_our_signal(set))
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
    if (!waits_for_our_signal(set) ||
        __builtin_popcountl(*(const signal_bits *)set) <= MANY_SIGNALS)
        return NEXT(signalfd)(descriptor, set, flags);
    sigset_t changed = {0};
    *(signal_bits *)&changed = *(const signal_bits *)set & ~signal_bit(runtime.signal);
    return NEXT(signalfd)(descriptor, &changed, flags);
}
