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
static atomic_bool may_move;

static long kernel_action(int number, const struct signal_action *action,
                          struct signal_action *old) {
    return system_call(SYS_rt_sigaction, number, action, old, sizeof action->mask);
}

static bool is_function(const void *handler) {
    return handler != (void *)SIG_DFL && handler != (void *)SIG_IGN;
}

// The program's handler decides whether a call that its own signal interrupts is restarted.
void restore_handler(void) {
    struct signal_action action = our_action;
    if (is_function(runtime.program_action.handler) && !(runtime.program_action.flags & SA_RESTART))
        action.flags &= ~(unsigned long)SA_RESTART;
    kernel_action(runtime.signal, &action, NULL);
}

static bool take_signal(int number) {
    // With every signal blocked, nothing can stop the handler halfway through a record.
    struct sigaction action = {.sa_sigaction = handle_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    *(signal_bits *)&action.sa_mask = UINT64_MAX;
    if (kernel_action(number, NULL, &runtime.program_action) < 0 ||
        libc_sigaction(number, &action, NULL) != 0 || kernel_action(number, NULL, &our_action) < 0)
        return false;
    runtime.signal = number;
    restore_handler();
    return true;
}

static int spare_signal(void) {
    return SIGRTMAX - 3;
}

// SIGURG is ignored by default, so one that finds our handler gone cannot kill the program. But
// the program's own SIGURG can merge with ours and be lost, and Go, which preempts with it, hangs.
bool install_handler(int number) {
    if (number)
        return take_signal(number);
    struct signal_action action = {0};
    kernel_action(SIGURG, NULL, &action);
    may_move = !is_function(action.handler) && !program_is_go();
    return take_signal(may_move ? SIGURG : spare_signal());
}

static void set_bit(signal_bits *bits, uint64_t bit, bool value) {
    *bits = value ? *bits | bit : *bits & ~bit;
}

// Whether our signal must wait during this handler. Time in a crash handler is not worth a word.
static bool needs_protection(int number, const void *handler, unsigned long flags) {
    bool needed = has_small_signal_stack && flags & SA_ONSTACK && is_function(handler);
    uint64_t crashes = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGABRT) |
                       signal_bit(SIGFPE) | signal_bit(SIGILL) | signal_bit(SIGTRAP);
    if (needed && !(crashes & signal_bit(number)))
        report_trouble(TROUBLE_MASKED_HANDLERS);
    return needed;
}

void protect_small_signal_stacks(void) {
    if (!in_own_process() || atomic_exchange(&has_small_signal_stack, true))
        return;
    for (int number = 1; number < NSIG; number++) {
        struct signal_action action = {0};
        if (other_signals(signal_bit(number)) && kernel_action(number, NULL, &action) == 0 &&
            needs_protection(number, action.handler, action.flags)) {
            action.mask |= signal_bit(runtime.signal);
            kernel_action(number, &action, NULL);
        }
    }
}

// Gives `from` back to the masks of the program's handlers, and takes `to` out of them.
static void move_handler_masks(int from, int to) {
    uint64_t masks = 0;
    for (int number = 1; number < NSIG; number++) {
        struct signal_action action = {0};
        bool was_masked = masks_with_our_signal & signal_bit(number);
        if (kernel_action(number, NULL, &action) < 0 || !is_function(action.handler))
            continue;
        if (number != from)
            set_bit(&action.mask, signal_bit(from), was_masked);
        if (number != to) {
            set_bit(&masks, signal_bit(number), action.mask & signal_bit(to));
            set_bit(&action.mask, signal_bit(to),
                    needs_protection(number, action.handler, action.flags));
        }
        kernel_action(number, &action, NULL);
    }
    masks_with_our_signal = masks;
}

// Other threads' masks are out of reach, so this works only while there is one thread.
void make_way(void) {
    if (!may_move || in_sandbox() || !is_only_thread() || !in_own_process() ||
        !atomic_exchange(&may_move, false))
        return;
    bool had_timer = current_thread->timer != NO_TIMER;
    stop_timer(current_thread);
    apply_program_mask();
    kernel_action(runtime.signal, &runtime.program_action, NULL);
    move_handler_masks(runtime.signal, spare_signal());
    if (!take_signal(spare_signal()))
        return;
    open_signal(current_thread);
    if (had_timer && !start_timer(current_thread))
        report_trouble(TROUBLE_NO_TIMER);
}

bool apply_program_action(void) {
    struct signal_action current = {0};
    return runtime.program_action.handler == (void *)SIG_IGN &&
           kernel_action(runtime.signal, NULL, &current) == 0 &&
           current.handler == our_action.handler &&
           kernel_action(runtime.signal, &runtime.program_action, NULL) == 0;
}

void exchange_program_action(const struct signal_action *action, struct signal_action *old) {
    struct signal_action previous = runtime.program_action;
    if (action && in_own_process()) {
        runtime.program_action = *action;
        restore_handler();
        if (is_function(action->handler))
            make_way();
    } else if (action) {
        kernel_action(runtime.signal, action, NULL); // This child has no timers.
    }
    if (old)
        *old = previous;
}

static void exchange_libc_action(const struct sigaction *action, struct sigaction *old) {
    struct signal_action wanted = {0}, previous;
    if (action)
        wanted = (struct signal_action){
            (void *)action->sa_handler, (unsigned)action->sa_flags | CPU_ACTION_RESTORER,
            our_action.restorer, *(const signal_bits *)&action->sa_mask};
    exchange_program_action(action ? &wanted : NULL, &previous);
    if (old) {
        old->sa_handler = (sighandler_t)previous.handler;
        old->sa_flags = (int)previous.flags;
        old->sa_restorer = (void (*)(void))previous.restorer;
        *(signal_bits *)&old->sa_mask = previous.mask;
    }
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
                needs_protection(number, (void *)action->sa_handler, (unsigned)action->sa_flags));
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
    if (!runtime.signal || number < 1 || number >= NSIG || handler == SIG_ERR)
        return next(number, handler);
    if (number != runtime.signal) {
        if (masks_with_our_signal & signal_bit(number) && in_own_process())
            masks_with_our_signal &= ~signal_bit(number);
        return next(number, handler);
    }
    struct signal_action action = {(void *)handler, flags | CPU_ACTION_RESTORER,
                                   our_action.restorer,
                                   flags & SA_NODEFER ? 0 : signal_bit(number)};
    struct signal_action old;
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
WRAP_HANDLER_SETTER(ssignal, SA_RESTART)
WRAP_HANDLER_SETTER(sysv_signal, SA_RESETHAND | SA_NODEFER)
WRAP_HANDLER_SETTER(__sysv_signal, SA_RESETHAND | SA_NODEFER)

WRAP(int, sigignore, (int number)) {
    if (!runtime.signal || number != runtime.signal)
        return NEXT(sigignore)(number);
    return wrap_sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

WRAP(sighandler_t, sigset, (int number, sighandler_t handler)) {
    if (!runtime.signal || number != runtime.signal)
        return NEXT(sigset)(number, handler);
    struct sigaction action = {.sa_handler = handler}, old = {0};
    wrap_sigaction(number, handler == SIG_HOLD ? NULL : &action, &old);
    sigset_t set = {0}, mask = {0};
    sigaddset(&set, number);
    sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &set, &mask);
    return sigismember(&mask, number) ? SIG_HOLD : old.sa_handler;
}
