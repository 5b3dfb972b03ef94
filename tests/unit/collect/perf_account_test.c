#include "support/test.h"

#include <unistd.h>

#include "base/clock.h"
#include "collect/perf_account.h"

#define PERIOD NS_PER_MS
#define NO_PROCESS (1 << 23) // Above every pid, so no clock limits a gap.

enum { CPUS = 3, EVENT = 7 };

// One thread, and the time without a stack that it has been given.
struct bench {
    struct collector_output output;
    struct tracker tracker;
    struct perf_events events;
    struct perf_account account;
    struct thread *thread;
    uint32_t locations[MARK_COUNT + 2]; // By stack.
    int64_t unseen_ns[MARK_COUNT];
    uint64_t lost_samples, counts[CPUS];
    int64_t time_ns;
};

static void take(struct sink *sink, const struct event *event) {
    struct bench *bench = container_of(sink, struct bench, output.sink);
    if (event->type == EVENT_STACK)
        bench->locations[event->stack.id] = event->stack.location;
    if (event->type == EVENT_LOSS)
        bench->lost_samples += event->lost_samples;
    for (size_t i = 0; event->type == EVENT_SAMPLE && i < MARK_COUNT; i++)
        if (bench->tracker.stacks.marker_locations[i] == bench->locations[event->sample.stack])
            bench->unseen_ns[i] += event->sample.weight_ns;
}

static void bench_init(struct bench *bench, struct perf_access access, pid_t pid) {
    *bench =
        (struct bench){.output.sink.take = take, .events = {.access = access, .period_ns = PERIOD}};
    array_extend(&bench->events.cpus, CPUS);
    tracker_init(&bench->tracker, &bench->output);
    perf_account_init(&bench->account, &bench->events);
    bench->thread = process_add_thread(tracker_add_process(&bench->tracker, pid, "app", NULL), pid,
                                       pid, "app", 0);
}

static void bench_deinit(struct bench *bench) {
    perf_account_deinit(&bench->account);
    tracker_deinit(&bench->tracker);
    array_deinit(&bench->events.cpus);
}

static void run(struct bench *bench, size_t cpu, int64_t ns) {
    bench->counts[cpu] += (uint64_t)ns;
    bench->time_ns += ns;
}

static void run_to_sample(struct bench *bench, size_t cpu, int64_t ns) {
    run(bench, cpu, ns);
    assert_true(perf_account_sample(&bench->account, bench->thread, cpu, EVENT + cpu,
                                    bench->counts[cpu], bench->time_ns));
    perf_account_flush(&bench->account);
}

static void end_on(struct bench *bench, size_t cpu) {
    perf_account_final_count(&bench->account, bench->thread, cpu, bench->counts[cpu],
                             bench->time_ns);
}

static void end(struct bench *bench) {
    for (size_t cpu = 0; cpu < CPUS; cpu++)
        end_on(bench, cpu);
}

static void assert_unseen(const struct bench *bench, int64_t kernel_ns, int64_t lost_ns,
                          int64_t unsampled_ns) {
    assert_int_equal(bench->unseen_ns[MARK_KERNEL], kernel_ns);
    assert_int_equal(bench->unseen_ns[MARK_LOST], lost_ns);
    assert_int_equal(bench->unseen_ns[MARK_UNSAMPLED], unsampled_ns);
}

static void a_gap_is_the_kernels_only_where_that_is_hidden(void **state) {
    (void)state;
    for (int64_t sees = 0; sees < 2; sees++) {
        struct bench bench;
        bench_init(&bench, (struct perf_access){.counts = true, .kernel = sees}, NO_PROCESS);
        run_to_sample(&bench, 0, PERIOD);
        run_to_sample(&bench, 0, 5 * PERIOD);
        assert_unseen(&bench, (1 - sees) * 4 * PERIOD, 0, sees * 4 * PERIOD);
        bench_deinit(&bench);
    }
}

static void a_stall_is_not_the_kernels(void **state) {
    (void)state;
    struct bench bench;
    bench_init(&bench, (struct perf_access){.counts = true}, NO_PROCESS);
    run_to_sample(&bench, 0, PERIOD);
    run_to_sample(&bench, 0, 7 * PERIOD / 2);
    assert_unseen(&bench, 0, 0, 2 * PERIOD);
    bench_deinit(&bench);
}

static void a_loss_explains_one_gap_on_its_own_cpu(void **state) {
    (void)state;
    struct bench bench;
    bench_init(&bench, (struct perf_access){.counts = true}, NO_PROCESS);
    perf_account_loss(&bench.account, 1, PERIOD);
    run_to_sample(&bench, 0, 3 * PERIOD);
    run_to_sample(&bench, 1, 11 * PERIOD);
    run_to_sample(&bench, 1, 2 * PERIOD);
    assert_unseen(&bench, 3 * PERIOD, 10 * PERIOD, 0);
    assert_int_equal(bench.lost_samples, 10);
    bench_deinit(&bench);
}

static void a_second_event_adds_nothing(void **state) {
    (void)state;
    struct bench bench;
    bench_init(&bench, (struct perf_access){.counts = true}, NO_PROCESS);
    run_to_sample(&bench, 0, PERIOD);
    assert_false(perf_account_sample(&bench.account, bench.thread, 0, 99, 9 * PERIOD, PERIOD));
    run(&bench, 0, 2 * PERIOD);
    run(&bench, 2, PERIOD / 2);
    end_on(&bench, 0);
    end(&bench);
    end(&bench);
    assert_unseen(&bench, 2 * PERIOD, 0, PERIOD / 2);
    bench_deinit(&bench);
}

static void a_gap_cannot_exceed_the_process_clock(void **state) {
    (void)state;
    struct bench bench;
    bench_init(&bench, (struct perf_access){.counts = true}, getpid());
    run_to_sample(&bench, 0, 3600 * NS_PER_S);
    assert_in_range(bench.unseen_ns[MARK_KERNEL], 1, process_cpu_ns(getpid()) + kernel_tick_ns());
    bench_deinit(&bench);
}

static void all_counted_time_is_given_out_once(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct bench bench;
        bench_init(&bench, (struct perf_access){.counts = round & 1, .kernel = round & 2},
                   NO_PROCESS);
        int64_t samples = (int64_t)random_below(&seed, 100);
        for (int64_t i = 0; i < samples; i++) {
            size_t cpu = random_below(&seed, CPUS);
            if (!random_below(&seed, 10))
                perf_account_loss(&bench.account, cpu, bench.time_ns);
            // Each sample is a little late for its beat.
            uint64_t beat = bench.counts[cpu] / PERIOD + 1 + random_below(&seed, 3);
            run_to_sample(
                &bench, cpu,
                (int64_t)(beat * PERIOD + random_below(&seed, PERIOD / 20) - bench.counts[cpu]));
        }
        for (size_t cpu = 0; cpu < CPUS; cpu++)
            run(&bench, cpu, (int64_t)random_below(&seed, 3 * PERIOD));
        end(&bench);
        assert_int_equal(samples * PERIOD + bench.thread->accounted_ns, bench.time_ns);
        bench_deinit(&bench);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gap_is_the_kernels_only_where_that_is_hidden),
        cmocka_unit_test(a_stall_is_not_the_kernels),
        cmocka_unit_test(a_loss_explains_one_gap_on_its_own_cpu),
        cmocka_unit_test(a_second_event_adds_nothing),
        cmocka_unit_test(a_gap_cannot_exceed_the_process_clock),
        cmocka_unit_test(all_counted_time_is_given_out_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
