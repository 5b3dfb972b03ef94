// Keeps our handler installed while the program believes that the signal is its own, and keeps the
// signal open during the program's other handlers.
#include "runtime/interpose.h"
#include "runtime/runtime.h"

// glibc's second name for sigaction. ThreadSanitizer replaces the first, and would delay our
// signal.
extern int libc_sigaction(int number, const struct sigaction *action,
                          struct sigaction *old) __asm__("__sigaction") __attribute__((weak));

// Bit N - 1 is set where the program put our signal in the sa_mask of signal N.
static _Atomic uint64_t masks_with_our_signal;
static atomic_bool has_small_signal_stack;
static struct signal_action our_action;

static long kernel_action(int number, const struct signal_action *action,
                          struct signal_action *old) {
    return system_call(SYS_rt_sigaction, number, action, old, sizeof action->mask);
}

static bool is_function(const void *handler) {
    return handler != (void *)SIG_DFL && handler != (void *)SIG_IGN;
}

// The program's handler decides whether a call that its own signal interrupts is restarted.
static void follow_restart_flag(void) {
    struct signal_action action = our_action;
    if (is_function(runtime.program_action.handler) && !(runtime.program_action.flags & SA_RESTART))
        action.flags &= ~(unsigned long)SA_RESTART;
    kernel_action(runtime.signal, &action, NULL);
}

bool install_handler(int number) {
    // With every signal blocked, nothing can stop the handler halfway through a record.
    struct sigaction action = {.sa_sigaction = handle_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    *(signal_bits *)&action.sa_mask = UINT64_MAX;
    if (kernel_action(number, NULL, &runtime.program_action) < 0 ||
        libc_sigaction(number, &action, NULL) != 0 || kernel_action(number, NULL, &our_action) < 0)
        return false;
    runtime.signal = number;
    follow_restart_flag();
    return true;
}

void protect_small_signal_stacks(void) {
    if (!in_own_process() || atomic_exchange(&has_small_signal_stack, true))
        return;
    for (int number = 1; number < NSIG; number++) {
        struct signal_action action = {0};
        if (kernel_action(number, NULL, &action) == 0 && action.flags & SA_ONSTACK) {
            action.mask |= signal_bit(runtime.signal);
            kernel_action(number, &action, NULL);
        }
    }
}

void exchange_program_action(const struct signal_action *action, struct signal_action *old) {
    struct signal_action previous = runtime.program_action;
    if (action && in_own_process()) {
        runtime.program_action = *action;
        follow_restart_flag();
    } else if (action) {
        kernel_action(runtime.signal, action, NULL); // This child has no timers.
    }
    if (old)
        *old = previous;
}

static void exchange_libc_action(const struct sigaction *action, struct sigaction *old) {
    struct signal_action wanted = {0}, previous;
    if (action)
        wanted =
            (struct signal_action){(void *)action->sa_handler, (unsigned)action->sa_flags,
                                   our_action.restorer, *(const signal_bits *)&action->sa_mask};
    exchange_program_action(action ? &wanted : NULL, &previous);
    if (old) {
        old->sa_handler = (sighandler_t)previous.handler;
        old->sa_flags = (int)previous.flags;
        old->sa_restorer = (void (*)(void))previous.restorer;
        *(signal_bits *)&old->sa_mask = previous.mask;
    }
}

static void set_bit(signal_bits *bits, uint64_t bit, bool value) {
    *bits = value ? *bits | bit : *bits & ~bit;
}

WRAP(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old)) {
    if (!runtime.signal || number < 1 || number >= NSIG)
        return NEXT(sigaction)(number, action, old);
    if (number == runtime.signal) {
        exchange_libc_action(action, old);
        return 0;
    }
    uint64_t ours = signal_bit(runtime.signal);
    bool was_masked = masks_with_our_signal & signal_bit(number), masked = was_masked;
    struct sigaction changed;
    if (action) {
        cpu_copy(&changed, action, sizeof changed);
        masked = *(const signal_bits *)&action->sa_mask & ours;
        set_bit((signal_bits *)&changed.sa_mask, ours,
                has_small_signal_stack && action->sa_flags & SA_ONSTACK);
    }
    int result = NEXT(sigaction)(number, action ? &changed : NULL, old);
    if (result == 0 && old)
        set_bit((signal_bits *)&old->sa_mask, ours, was_masked);
    if (result == 0 && masked != was_masked && in_own_process())
        masks_with_our_signal ^= signal_bit(number);
    return result;
}

typedef sighandler_t (*handler_setter)(int number, sighandler_t handler);

static sighandler_t set_handler(handler_setter next, int number, sighandler_t handler,
                                unsigned long flags) {
    if (!runtime.signal || number != runtime.signal || handler == SIG_ERR)
        return next(number, handler);
    struct signal_action action = {(void *)handler, flags, our_action.restorer, 0}, old;
    exchange_program_action(&action, &old);
    return (sighandler_t)old.handler;
}

// libc's simpler calls do not go through the exported sigaction.
#define WRAP_HANDLER_SETTER(name, flags) \
    WRAP(sighandler_t, name, (int number, sighandler_t handler)) { \
        return set_handler(NEXT(name), number, handler, flags); \
    }

WRAP_HANDLER_SETTER(signal, SA_RESTART)
WRAP_HANDLER_SETTER(bsd_signal, SA_RESTART)
WRAP_HANDLER_SETTER(sysv_signal, SA_RESETHAND | SA_NODEFER)
WRAP_HANDLER_SETTER(__sysv_signal, SA_RESETHAND | SA_NODEFER)
