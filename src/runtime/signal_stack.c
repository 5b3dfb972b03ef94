// A signal stack for each thread that has none, so that a sample takes nothing from a small stack.
// The program does not see it.
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime/interpose.h"
#include "runtime/runtime.h"

// The program's own SA_ONSTACK handlers run here too. Untouched pages cost nothing.
enum { SIGNAL_STACK_SIZE = 256 << 10, ROOM_FOR_HANDLERS = 32 << 10 };

static char *map_signal_stack(void) {
    long guard = system_call(SYS_mmap, NULL, CPU_PAGE_SIZE + SIGNAL_STACK_SIZE, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (guard < 0)
        return NULL;
    char *stack = (char *)guard + CPU_PAGE_SIZE;
    if (system_call(SYS_mprotect, stack, SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE) == 0)
        return stack;
    (void)system_call(SYS_munmap, guard, CPU_PAGE_SIZE + SIGNAL_STACK_SIZE);
    return NULL;
}

// A sample inside one of the program's handlers puts a second signal frame on its signal stack.
static void check_program_stack(const stack_t *stack) {
    if (stack->ss_size < 2 * getauxval(AT_MINSIGSTKSZ) + ROOM_FOR_HANDLERS)
        protect_small_signal_stacks();
}

bool install_signal_stack(struct sampled_thread *thread) {
    stack_t current = {0};
    if (system_call(SYS_sigaltstack, NULL, &current) < 0)
        return false;
    if (!(current.ss_flags & SS_DISABLE)) {
        check_program_stack(&current);
        return true;
    }
    if (!thread->signal_stack)
        thread->signal_stack = map_signal_stack();
    stack_t ours = {.ss_sp = thread->signal_stack, .ss_size = SIGNAL_STACK_SIZE};
    return ours.ss_sp && system_call(SYS_sigaltstack, &ours, NULL) == 0;
}

bool remove_signal_stack(struct sampled_thread *thread) {
    stack_t current = {0}, none = {.ss_flags = SS_DISABLE};
    if (system_call(SYS_sigaltstack, NULL, &current) < 0)
        return false;
    return current.ss_sp != thread->signal_stack || system_call(SYS_sigaltstack, &none, NULL) == 0;
}

WRAP(int, sigaltstack, (const stack_t *stack, stack_t *old)) {
    struct sampled_thread *thread = current_thread;
    bool disabling = stack && stack->ss_flags & SS_DISABLE;
    if (thread && stack && !disabling)
        check_program_stack(stack);
    int result = NEXT(sigaltstack)(stack, old);
    if (!thread || result != 0)
        return result;
    if (old && old->ss_sp && old->ss_sp == thread->signal_stack)
        *old = (stack_t){.ss_flags = SS_DISABLE};
    if (disabling && thread->timer != NO_TIMER && in_own_process())
        install_signal_stack(thread);
    return 0;
}
