// The embedded sampler's signal handler. Like all of handler/, it imports nothing.
#include "runtime/embedded/timers.h"

// The handler runs on the thread's own stack. With less than this left, the next signal might not
// fit.
enum { LEAST_ROOM = 24 << 10 };

atomic_uint handlers_running;

static void handle_timer(const siginfo_t *info, const ucontext_t *context) {
    struct sampled_thread *thread = info->si_value.sival_ptr;
    handlers_running++;
    // The signal may have been on its way when its timer stopped, and the slot have passed on.
    if (thread->timer == info->si_timerid && thread->tid == system_call(SYS_gettid)) {
        if (runtime.ring.header->closed ||
            cpu_stack_pointer(context) - thread->stack_low < LEAST_ROOM)
            stop_timer(thread);
        else
            take_sample(thread, (info->si_overrun + INT64_C(1)) * runtime.interval_ns, context);
    }
    handlers_running--;
}

// The signal had its default action when we took it. That of SIGURG is to do nothing, and a
// real-time signal ends the process; but not if a later handler has only passed it on to us.
static void act_by_default(int number) {
    if (number == SIGURG || installed_handler(number) != (void *)handle_embedded_signal)
        return;
    struct signal_action action = {0};
    (void)system_call(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
    (void)system_call(SYS_tgkill, system_call(SYS_getpid), system_call(SYS_gettid), number);
}

void handle_embedded_signal(int number, siginfo_t *info, void *context) {
    if (info && is_timer_signal(info))
        handle_timer(info, context);
    else
        act_by_default(number);
}
