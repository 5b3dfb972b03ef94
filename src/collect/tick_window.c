#include "collect/tick_window.h"

void tick_window_add(struct tick_window *window, struct tick_share share) {
    if (share.ticks_ns > 0)
        window->shares[window->count++] = share;
}

// How far CPU time can exceed the ticks' estimate by chance. A thread that uses more than this is
// dodging the ticks, and its samples do not speak for that time.
static int64_t chance_excess_ns(int64_t ticks_ns, int64_t period_ns) {
    int64_t root = 1;
    while (root * root * period_ns < ticks_ns)
        root++;
    return 4 * (1 + root) * period_ns;
}

int64_t tick_window_release(struct tick_window *window, struct thread *thread, int64_t period_ns) {
    if (!window->count)
        return 0;
    int64_t ticks_ns = 0;
    for (size_t i = 0; i < window->count; i++)
        ticks_ns += window->shares[i].ticks_ns;
    int64_t cpu_ns = window->cpu_ns < 0 ? ticks_ns : window->cpu_ns - thread->accounted_ns;
    int64_t most_ns = ticks_ns + chance_excess_ns(ticks_ns, period_ns);
    int64_t shared_ns = cpu_ns < 0 ? 0 : cpu_ns < most_ns ? cpu_ns : most_ns;

    int64_t ticks_so_far = 0, given_ns = 0,
            unsampled_ns = cpu_ns > shared_ns ? cpu_ns - shared_ns : 0;
    for (size_t i = 0; i < window->count; i++) {
        const struct tick_share *share = &window->shares[i];
        ticks_so_far += share->ticks_ns;
        int64_t due_ns = (int64_t)((__int128)shared_ns * ticks_so_far / ticks_ns);
        thread_add_sample(thread, share->stack, share->kind, share->time_ns, due_ns - given_ns);
        unsampled_ns += share->held_up ? due_ns - given_ns : 0;
        given_ns = due_ns;
    }
    thread_add_unseen(thread, MARK_UNSAMPLED, window->shares[window->count - 1].time_ns,
                      cpu_ns - shared_ns);
    window->count = 0;
    window->unsampled_ns += unsampled_ns;
    return unsampled_ns;
}
