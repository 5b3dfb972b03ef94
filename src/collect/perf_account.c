#include "collect/perf_account.h"

#include "base/clock.h"

struct counter {
    uint64_t event_id, count;
    int64_t time_ns;      // Of its latest sample.
    uint64_t losses_seen; // By then.
    bool is_final;
};

struct thread_counters {
    int64_t owed_ns;     // Counted, but too little to give out yet.
    int64_t missed_ns;   // Whole periods after the last samples.
    int64_t advanced_ns; // Given out by the clock, before a counter showed it.
    bool missed_were_lost;
    size_t final_counts;
    struct counter cpus[];
};

void perf_account_init(struct perf_account *account, const struct perf_events *events) {
    *account = (struct perf_account){
        .events = events,
        .losses = xcalloc(events->cpus.count, sizeof *account->losses),
        .tick_ns = kernel_tick_ns(),
    };
}

void perf_account_deinit(struct perf_account *account) {
    free(account->losses);
    array_deinit(&account->gaps);
}

static struct thread_counters *counters_of(const struct perf_account *account,
                                           struct thread *thread) {
    if (!thread->engine_state)
        thread->engine_state = xcalloc(1, sizeof(struct thread_counters) +
                                              account->events->cpus.count * sizeof(struct counter));
    return thread->engine_state;
}

static bool lost_since_sample(const struct perf_account *account, struct thread *thread,
                              size_t cpu) {
    const struct perf_loss *loss = &account->losses[cpu];
    return loss->number > counters_of(account, thread)->cpus[cpu].losses_seen &&
           loss->until_ns > thread->start_ns;
}

void perf_account_loss(struct perf_account *account, size_t cpu, int64_t until_ns) {
    account->losses[cpu] = (struct perf_loss){account->losses[cpu].number + 1, until_ns};
}

static enum marker gap_marker(const struct perf_account *account, bool lost) {
    if (lost)
        return MARK_LOST;
    return account->events->access.kernel ? MARK_UNSAMPLED : MARK_KERNEL;
}

static void give_out(const struct perf_account *account, struct perf_gap gap) {
    int64_t period_ns = account->events->period_ns;
    struct thread_counters *counters = counters_of(account, gap.thread);
    if (gap.weight_ns > 0) {
        int64_t known_ns =
            counters->advanced_ns < gap.weight_ns ? counters->advanced_ns : gap.weight_ns;
        counters->advanced_ns -= known_ns;
        gap.weight_ns -= known_ns;
    }
    thread_add_unseen(gap.thread, gap.marker, gap.time_ns, gap.weight_ns);
    if (gap.marker == MARK_LOST && gap.weight_ns > 0)
        sink_emit(gap.thread->process->tracker->sink, EVENT_LOSS,
                  .lost_samples = (uint64_t)((gap.weight_ns + period_ns - 1) / period_ns));
}

bool perf_account_sample(struct perf_account *account, struct thread *thread, size_t cpu,
                         uint64_t event_id, uint64_t count, int64_t time_ns) {
    struct thread_counters *counters = counters_of(account, thread);
    struct counter *counter = &counters->cpus[cpu];
    if (counter->event_id && counter->event_id != event_id)
        return false;
    counter->event_id = event_id;
    int64_t period_ns = account->events->period_ns;
    if (!account->events->access.counts) { // Gaps show only at the end.
        counter->count += (uint64_t)period_ns;
        return true;
    }
    int64_t elapsed_ns = count > counter->count ? (int64_t)(count - counter->count) : period_ns;

    counters->owed_ns += elapsed_ns - period_ns;
    int64_t gap_ns = (counters->owed_ns + period_ns / 4) / period_ns * period_ns;
    if (gap_ns > 0) {
        // A timer that was held up, as by a hypervisor, fires off its beat. So does one that was
        // stopped and started with the thread, but then more time has passed than was counted.
        bool on_beat = (elapsed_ns + period_ns / 8) % period_ns <= period_ns / 4;
        bool stalled = !on_beat && llabs(time_ns - counter->time_ns - elapsed_ns) < period_ns / 8;
        bool lost = lost_since_sample(account, thread, cpu);
        enum marker marker = stalled && !lost ? MARK_UNSAMPLED : gap_marker(account, lost);
        array_push(&account->gaps, (struct perf_gap){thread, marker, time_ns - period_ns, gap_ns});
        counters->owed_ns -= gap_ns;
    }
    counter->count = count;
    counter->time_ns = time_ns;
    counter->losses_seen = account->losses[cpu].number;
    return true;
}

// Counters run on while a hypervisor takes the CPU away, and CPU clocks do not. So a gap counts
// only as far as its process's clock, which may be a tick behind, bears it out.
void perf_account_flush(struct perf_account *account) {
    const struct process *process = NULL;
    int64_t clock = -1;
    array_each (&account->gaps, gap) {
        if (!process || gap->thread->process != process) {
            process = gap->thread->process;
            clock = process_cpu_ns(process->pid);
        }
        int64_t room_ns = clock + account->tick_ns - process->accounted_ns;
        if (clock >= 0 && gap->weight_ns > room_ns)
            gap->weight_ns = room_ns;
        give_out(account, *gap);
    }
    account->gaps.count = 0;
}

static void close_account(struct perf_account *account, struct thread *thread, enum marker marker,
                          int64_t time_ns) {
    struct thread_counters *counters = counters_of(account, thread);
    counters->final_counts = account->events->cpus.count;
    give_out(account, (struct perf_gap){thread, counters->missed_were_lost ? MARK_LOST : marker,
                                        time_ns, counters->missed_ns});
    thread_add_unseen(thread, MARK_UNSAMPLED, time_ns, counters->owed_ns);
}

void perf_account_final_count(struct perf_account *account, struct thread *thread, size_t cpu,
                              uint64_t count, int64_t time_ns) {
    struct thread_counters *counters = counters_of(account, thread);
    if (counters->final_counts == account->events->cpus.count || counters->cpus[cpu].is_final)
        return;
    counters->cpus[cpu].is_final = true; // A thread that two events follow is counted by both.
    int64_t rest_ns = (int64_t)(count - counters->cpus[cpu].count),
            period_ns = account->events->period_ns;
    int64_t missed_ns = rest_ns / period_ns > 0 ? rest_ns / period_ns * period_ns : 0;
    counters->missed_ns += missed_ns;
    counters->missed_were_lost |= missed_ns && lost_since_sample(account, thread, cpu);
    counters->owed_ns += rest_ns - missed_ns;
    if (++counters->final_counts == account->events->cpus.count)
        close_account(account, thread, gap_marker(account, false), time_ns);
}

void perf_account_close_by_clock(struct perf_account *account, struct thread *thread,
                                 int64_t time_ns) {
    struct thread_counters *counters = counters_of(account, thread);
    size_t cpu_count = account->events->cpus.count, used = 1;
    struct thread_times times;
    if (counters->final_counts == cpu_count ||
        !procfs_thread_times(thread->process->pid, thread->tid, &times))
        return;
    for (size_t cpu = 0; cpu < cpu_count; cpu++) {
        used += counters->cpus[cpu].event_id && used < cpu_count;
        counters->missed_were_lost |= lost_since_sample(account, thread, cpu);
    }
    // Each counter has an unfinished period. Only what exceeds those was due to be sampled.
    int64_t rest_ns = times.cpu_ns - thread->accounted_ns, period_ns = account->events->period_ns;
    int64_t periods = rest_ns / period_ns - ((int64_t)used - 1);
    counters->advanced_ns = 0;
    counters->missed_ns = periods > 0 ? periods * period_ns : 0;
    counters->owed_ns = rest_ns - counters->missed_ns;
    // Unlike a counter, the clock also runs while the kernel switches threads.
    close_account(account, thread, MARK_KERNEL, time_ns);
}

void perf_account_catch_up(struct perf_account *account, struct thread *thread, int64_t cpu_ns,
                           int64_t time_ns) {
    struct thread_counters *counters = counters_of(account, thread);
    int64_t rest_ns = cpu_ns - thread->accounted_ns, period_ns = account->events->period_ns;
    bool lost = false;
    rest_ns -= period_ns;
    for (size_t cpu = 0; cpu < account->events->cpus.count; cpu++) {
        rest_ns -= counters->cpus[cpu].event_id ? period_ns : 0; // Its unfinished period.
        lost |= lost_since_sample(account, thread, cpu);
    }
    if (rest_ns <= 0 || counters->final_counts)
        return;
    int64_t advanced_ns = counters->advanced_ns;
    counters->advanced_ns = 0;
    give_out(account, (struct perf_gap){thread, gap_marker(account, lost), time_ns, rest_ns});
    counters->advanced_ns = advanced_ns + rest_ns;
}
