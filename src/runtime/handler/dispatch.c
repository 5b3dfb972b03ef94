// The signal handler. It keeps our timers' signals, and treats any other as the kernel would have.
#include "runtime/handler/state.h"

static void handle_timer(struct sampled_thread *thread, int overruns, const ucontext_t *context) {
    // The signal may have been on its way when the timer stopped.
    thread->in_handler = true;
    if (thread == current_thread && thread->timer != NO_TIMER) {
        if (runtime.ring.header->closed)
            stop_timer(thread);
        else
            take_sample(thread, (overruns + INT64_C(1)) * runtime.interval_ns, context);
    }
    thread->in_handler = false;
}

static void send_again(int number, siginfo_t *info) {
    if (info->si_code == SI_TKILL)
        (void)system_call(SYS_rt_tgsigqueueinfo, runtime.pid, system_call(SYS_gettid), number,
                          info);
    else if (system_call(SYS_rt_sigqueueinfo, runtime.pid, number, info) < 0)
        (void)system_call(SYS_kill, runtime.pid, number); // Only the main thread may keep the info.
}

static void run_program_handler(int number, siginfo_t *info, ucontext_t *context) {
    struct signal_action action = runtime.program_action;
    if (action.handler == (void *)SIG_IGN)
        return;
    if (action.handler == (void *)SIG_DFL) {
        if (number != SIGURG && number != SIGWINCH) { // The others end the process.
            (void)system_call(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
            send_again(number, info);
        }
        return;
    }
    if (action.flags & SA_RESETHAND)
        runtime.program_action.handler = (void *)SIG_DFL;
    uint64_t mask = *(signal_bits *)&context->uc_sigmask | action.mask;
    if (!(action.flags & SA_NODEFER))
        mask |= signal_bit(number);
    (void)system_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    struct sampled_thread *thread = current_thread;
    struct program_mask before = thread ? thread->mask : (struct program_mask){0};
    ((void (*)(int, siginfo_t *, void *))action.handler)(number, info, context);
    if (thread)
        thread->mask = before;
}

void handle_signal(int number, siginfo_t *info, void *context) {
    if (is_timer_signal(info)) {
        handle_timer(info->si_value.sival_ptr, info->si_overrun, context);
        return;
    }
    signal_bits *mask_on_return = (signal_bits *)&((ucontext_t *)context)->uc_sigmask;
    const struct sampled_thread *thread = current_thread;
    // A call such as sigsuspend may have let the signal through on purpose.
    if (thread && program_blocks_signal(&thread->mask, *mask_on_return) &&
        !(*mask_on_return & signal_bit(number)) &&
        !(thread->waits_with_signal_open && cpu_call_was_interrupted(context))) {
        *mask_on_return |= signal_bit(number); // Until the program next sets its mask.
        send_again(number, info);
    } else {
        run_program_handler(number, info, context);
    }
}
