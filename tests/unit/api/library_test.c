// The public functions, as a program uses them.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <hotwick/hotwick.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "support/test.h"

#define assert_ok(call) assert_int_equal(call, HWK_OK)

// On a busy machine, reading the CPU clock often can keep a thread from meeting kernel ticks.
// The inner loop is assembly, since clang leaves some instructions of a C loop without a line.
#define DEFINE_WORK(name) \
    static __attribute__((noinline)) void name(int64_t ms) { \
        int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * NS_PER_MS; \
        while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) { \
            int rounds = 4000000 + __LINE__; \
            __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds)); \
        } \
    }
DEFINE_WORK(first_work)
DEFINE_WORK(second_work)

static hwk_profile_info info_of(hwk_profile *profile) {
    hwk_profile_info info = {.size = sizeof info};
    assert_ok(hwk_profile_get_info(profile, &info));
    return info;
}

static hwk_node node_at(hwk_profile *profile, size_t index) {
    hwk_node node = {.size = sizeof node};
    assert_ok(hwk_profile_get_node(profile, index, &node));
    return node;
}

// All zeros if the function was not sampled.
static hwk_node node_named(hwk_profile *profile, const char *function, size_t *index) {
    for (*index = 0; *index < info_of(profile).node_count; ++*index)
        if (strcmp(node_at(profile, *index).function, function) == 0)
            return node_at(profile, *index);
    return (hwk_node){.url = ""};
}

static uint64_t hits_in(hwk_profile *profile, const char *function) {
    size_t index;
    return node_named(profile, function, &index).hit_count;
}

static int append(void *buffer, const void *bytes, size_t size) {
    buffer_add(buffer, bytes, size);
    return 0;
}

static int refuse(void *calls, const void *bytes, size_t size) {
    (void)bytes, (void)size;
    return ++*(int *)calls;
}

static bool output_has(hwk_profile *profile, const char *format, const char *metric,
                       const char *text) {
    struct buffer output = {0};
    hwk_write_options options = {sizeof options, format, metric, NULL};
    assert_ok(hwk_profile_write(profile, &options, append, &output));
    bool found = output.count && memmem(output.items, output.count, text, strlen(text));
    array_deinit(&output);
    return found;
}

static int shut_down(void **state) {
    (void)state;
    hwk_shutdown();
    return 0;
}

static void calls_fail_cleanly_before_init(void **state) {
    (void)state;
    hwk_shutdown();
    assert_int_equal(hwk_profile_start("a", 0), HWK_ERROR_STATE);
    assert_non_null(strstr(hwk_last_error(), "hwk_init"));
    assert_int_equal(hwk_set_interval(NS_PER_MS), HWK_ERROR_STATE);
    assert_null(hwk_profile_stop(NULL));
    assert_null(hwk_history(0, 0));
    assert_null(hwk_profile_of_isolate(NULL, 1));
    assert_int_equal(hwk_profile_get_info(NULL, NULL), HWK_ERROR_ARGUMENT);
    assert_int_equal(hwk_profile_save(NULL, NULL, "a.hwk"), HWK_ERROR_ARGUMENT);
    hwk_profile_delete(NULL);

    errno = EDOM;
    assert_int_equal(hwk_tag_create(NULL), 0);
    assert_null(hwk_site_create(0, "a", NULL, NULL, 0));
    hwk_tag tag = hwk_tag_create("a");
    assert_int_equal(hwk_tag_create("a"), tag);
    assert_int_equal(hwk_set_user_tag(tag), 0);
    assert_int_equal(hwk_set_user_tag(0), tag);
    hwk_zone_end(hwk_zone_begin(NULL));
    assert_int_equal(errno, EDOM);
}

static void structs_may_be_of_other_versions(void **state) {
    (void)state;
    struct {
        hwk_options known;
        uint64_t unknown;
    } newer = {{.size = sizeof newer}, 1};
    assert_int_equal(hwk_init(&newer.known), HWK_ERROR_ARGUMENT);
    assert_int_equal(hwk_init(&(hwk_options){0}), HWK_ERROR_ARGUMENT);
    hwk_options older = {.size = sizeof older, .interval_ns = 1};
    assert_int_equal(hwk_init(&older), HWK_ERROR_ARGUMENT);
    older.size = offsetof(hwk_options, interval_ns);
    assert_ok(hwk_init(&older));
    assert_int_equal(hwk_init(NULL), HWK_ERROR_STATE);
    hwk_shutdown();
    newer.unknown = 0;
    assert_ok(hwk_init(&newer.known));

    hwk_profile *profile = hwk_history(0, 0);
    hwk_profile_info shorter = {.size = offsetof(hwk_profile_info, end_ns), .end_ns = -1};
    assert_ok(hwk_profile_get_info(profile, &shorter));
    assert_true(shorter.start_ns > 0 && shorter.end_ns == -1);
    struct {
        hwk_node known;
        uint64_t unknown;
    } longer = {{.size = sizeof longer}, 1};
    assert_ok(hwk_profile_get_node(profile, 0, &longer.known));
    assert_string_equal(longer.known.function, "(root)");
    assert_true(longer.known.size == sizeof longer && !longer.unknown);
    assert_int_equal(hwk_profile_get_node(profile, SIZE_MAX, &longer.known), HWK_ERROR_ARGUMENT);
    hwk_profile_delete(profile);
}

static void assert_samples_fit(hwk_profile *profile, hwk_isolate first) {
    hwk_profile_info info = info_of(profile);
    hwk_sample sample = {.size = sizeof sample, .time_ns = info.start_ns};
    int64_t cpu_ns = 0;
    for (size_t i = 0; i < info.sample_count; i++) {
        int64_t previous_ns = sample.time_ns;
        assert_ok(hwk_profile_get_sample(profile, i, &sample));
        assert_in_range(sample.time_ns, previous_ns, info.end_ns);
        cpu_ns += sample.weight_ns;
        const char *function = node_at(profile, sample.node).function;
        bool in_first = strcmp(function, "first_work") == 0;
        if (!in_first && strcmp(function, "second_work") != 0)
            continue;
        assert_int_equal(sample.tid, getpid());
        assert_int_equal(sample.isolate, in_first ? first : 0);
        assert_string_equal(sample.isolate_name, in_first ? "first" : "main");
        assert_string_equal(sample.vm_tag, "running");
        assert_string_equal(sample.user_tag, "");
    }
    assert_int_equal(cpu_ns, info.cpu_ns);
}

static void assert_lines_add_up(hwk_profile *profile) {
    size_t index;
    hwk_node node = node_named(profile, "first_work", &index);
    hwk_line_ticks ticks = {.size = sizeof ticks};
    uint64_t hits = 0;
    for (size_t line = 0; line < node.line_count; line++) {
        assert_ok(hwk_profile_get_line_ticks(profile, index, line, &ticks));
        hits += ticks.hit_count;
    }
    assert_in_range(hits, 1, node.hit_count);
    assert_true(hits >= node.hit_count / 2 && strstr(node.url, "library_test.c"));
}

static void profiles_overlap_and_outlive_the_library(void **state) {
    (void)state;
    static hwk_site *site;
    site = hwk_site_create(HWK_SITE_SECTION, "open at the start", NULL, NULL, 0);
    hwk_isolate isolate = hwk_isolate_create("first");
    hwk_isolate outer = hwk_isolate_enter(isolate);
    hwk_set_vm_tag(hwk_tag_create("running"));
    assert_ok(hwk_init(&(hwk_options){.size = sizeof(hwk_options), .history_samples = 8}));
    assert_ok(hwk_set_interval(NS_PER_MS / 2));
    uint64_t zone = hwk_zone_begin(site);

    assert_ok(hwk_profile_start("timed", HWK_KEEP_SAMPLES));
    assert_ok(hwk_profile_start("tree", 0));
    assert_int_equal(hwk_profile_start("tree", 0), HWK_ERROR_STATE);
    assert_int_equal(hwk_set_interval(NS_PER_MS), HWK_ERROR_STATE);
    first_work(100);
    hwk_isolate_exit(outer);
    assert_ok(hwk_profile_start("latest", HWK_KEEP_SAMPLES));
    second_work(100);
    hwk_zone_end(zone);
    assert_null(hwk_profile_stop("unknown"));
    hwk_profile *latest = hwk_profile_stop(""), *timed = hwk_profile_stop("timed");
    hwk_profile *tree = hwk_profile_stop(NULL), *past = hwk_history(0, 0);
    assert_ok(hwk_profile_start("left running", 0));
    hwk_shutdown();
    hwk_set_vm_tag(0);

    assert_string_equal(info_of(latest).title, "latest");
    assert_true(hits_in(latest, "second_work") && !hits_in(latest, "first_work"));
    assert_in_range(info_of(timed).cpu_ns, 150 * NS_PER_MS, 280 * NS_PER_MS);
    assert_samples_fit(timed, isolate);
    assert_samples_fit(past, isolate);
    assert_true(info_of(past).overwritten && !info_of(timed).overwritten);
    assert_in_range(info_of(past).sample_count, 1, 8);
    assert_int_equal(info_of(tree).sample_count, 0);
    assert_int_equal(hits_in(tree, "first_work"), hits_in(timed, "first_work"));
    assert_true(output_has(latest, "folded", "zones", "open at the start "));

    hwk_profile *wholes[] = {timed, tree};
    for (size_t i = 0; i < COUNT_OF(wholes); i++) {
        hwk_profile *part = hwk_profile_of_isolate(wholes[i], isolate);
        hwk_profile_delete(wholes[i]);
        assert_true(hits_in(part, "first_work") && !hits_in(part, "second_work"));
        assert_lines_add_up(part);
        assert_true(output_has(part, "cpuprofile", NULL, "first_work"));
        assert_false(output_has(part, "folded", NULL, "second_work"));
        hwk_profile_delete(part);
    }
    assert_null(hwk_profile_of_isolate(latest, isolate + 1000));
    assert_non_null(strstr(hwk_last_error(), "no isolate"));
    assert_null(hwk_profile_of_isolate(latest, hwk_tag_create("running")));
    assert_null(hwk_profile_of_isolate(latest, 0));
    hwk_profile *none = hwk_profile_of_isolate(latest, hwk_isolate_create("never entered"));
    assert_null(hwk_profile_of_isolate(none, isolate));
    assert_int_equal(info_of(none).node_count, 1);
    assert_false(output_has(none, "folded", NULL, " "));
    hwk_profile_delete(none);
    hwk_profile_delete(latest);
    hwk_profile_delete(past);
}

static void *work_beside(void *unused) {
    pthread_setname_np(pthread_self(), "beside");
    second_work(60);
    return unused;
}

static void a_cpuprofile_tells_of_the_threads_that_it_leaves_out(void **state) {
    (void)state;
    assert_ok(hwk_init(NULL));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work_beside, NULL), 0);
    first_work(120);
    pthread_join(thread, NULL);
    hwk_profile *profile = hwk_history(0, 0);
    assert_false(output_has(profile, "cpuprofile", NULL, "second_work"));
    assert_non_null(strstr(hwk_last_warning(), "choose another with hwk_write_options.thread"));

    struct buffer output = {0};
    hwk_write_options options = {sizeof options, "cpuprofile", NULL, "beside"};
    assert_ok(hwk_profile_write(profile, &options, append, &output));
    assert_non_null(memmem(output.items, output.count, "second_work", strlen("second_work")));
    assert_string_equal(hwk_last_warning(), "");
    options.thread = "nobody";
    assert_int_equal(hwk_profile_write(profile, &options, append, &output), HWK_ERROR_ARGUMENT);
    array_deinit(&output);
    hwk_profile_delete(profile);
}

static void a_quiet_isolate_is_not_told_of_what_others_lost(void **state) {
    (void)state;
    hwk_isolate busy = hwk_isolate_create("busy"), quiet = hwk_isolate_create("quiet");
    hwk_class of_class = hwk_class_create("Block");
    assert_ok(hwk_init(&(hwk_options){.size = sizeof(hwk_options),
                                      .flags = HWK_HISTORY_PER_ISOLATE,
                                      .history_samples = 100,
                                      .allocation_interval = 1}));
    static char blocks[200];
    hwk_isolate outer = hwk_isolate_enter(busy);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        if (i == COUNT_OF(blocks) - 1)
            hwk_isolate_enter(quiet);
        hwk_allocated(of_class, &blocks[i], 1);
    }
    hwk_isolate_exit(outer);
    hwk_profile *whole = hwk_history(0, 0);
    hwk_profile *views[] = {hwk_profile_of_isolate(whole, quiet),
                            hwk_profile_of_isolate(whole, busy), whole};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        assert_int_equal(info_of(views[i]).overwritten, i > 0);
        assert_int_equal(output_has(views[i], "svg", "alloc-bytes", "overwritten"), i > 0);
        hwk_profile_delete(views[i]);
    }
}

static void bad_outputs_are_errors(void **state) {
    (void)state;
    assert_ok(hwk_init(NULL));
    hwk_profile *profile = hwk_history(0, 0);
    int calls = 0, ends[2];
    assert_int_equal(hwk_profile_write(profile, NULL, refuse, &calls), HWK_ERROR_OUTPUT);
    assert_int_equal(calls, 1);
    assert_int_equal(hwk_profile_write(profile, NULL, NULL, NULL), HWK_ERROR_ARGUMENT);
    assert_int_equal(hwk_profile_save(profile, NULL, "/dev/null/a.hwk"), HWK_ERROR_OUTPUT);
    assert_non_null(strstr(hwk_last_error(), "/dev/null/a.hwk"));
    assert_int_equal(hwk_profile_save(profile, NULL, "/dev/null"), HWK_ERROR_ARGUMENT);
    hwk_write_options options = {sizeof options, "svg", "joules", NULL};
    assert_int_equal(hwk_profile_save(profile, &options, "/dev/null"), HWK_ERROR_ARGUMENT);
    assert_non_null(strstr(hwk_last_error(), "joules"));

    AUTO_CLOSE int output = dup(STDOUT_FILENO);
    options.metric = NULL;
    fflush(stdout);
    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDOUT_FILENO);
    close(ends[0]);
    close(ends[1]);
    hwk_status status = hwk_profile_save(profile, &options, "-"); // SIGPIPE would end the test.
    dup2(output, STDOUT_FILENO);
    assert_int_equal(status, HWK_ERROR_OUTPUT);
    hwk_profile_delete(profile);
}

static void unloaded_code_keeps_its_names(void **state) {
    (void)state;
    void *library = dlopen("libcrypt.so.1", RTLD_NOW);
    assert_non_null(library);
    char *(*hash)(const char *, const char *) = dlsym(library, "crypt");
    assert_ok(hwk_init(NULL));
    assert_ok(hwk_profile_start(NULL, 0));
    for (int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 60 * NS_PER_MS;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        hash("password", "$6$salt");
    hwk_profile *profile = hwk_profile_stop(NULL);
    dlclose(library);
    hwk_shutdown();
    assert_true(output_has(profile, "folded", NULL, ";crypt_r"));
    hwk_profile_delete(profile);
}

static int count_entries(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count;
}

static void *use_everything(void *shared) {
    char title[16];
    snprintf(title, sizeof title, "%d", gettid());
    hwk_profile_info info = {.size = sizeof info};
    bool fine = hwk_profile_get_info(shared, &info) == HWK_OK;
    for (uint32_t round = 0; round < 4; round++) {
        hwk_status status = hwk_init(NULL);
        fine &= status == HWK_OK || status == HWK_ERROR_STATE;
        hwk_isolate_exit(hwk_isolate_enter(hwk_isolate_create(title)));
        hwk_profile_start(title, round % 2);
        hwk_profile_delete(hwk_history(0, 0));
        hwk_profile_delete(hwk_profile_stop(title));
        hwk_shutdown();
    }
    return fine ? shared : NULL;
}

static void threads_may_race_and_nothing_is_left_open(void **state) {
    (void)state;
    int descriptors = count_entries("/proc/self/fd");
    assert_ok(hwk_init(NULL));
    first_work(10);
    hwk_profile *shared = hwk_history(0, 0);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_everything, shared), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, shared);
    }
    hwk_profile_delete(shared);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static int run_child(hwk_profile *inherited) {
    if (hwk_profile_stop("parent") || !hits_in(inherited, "first_work"))
        return 1;
    if (hwk_init(NULL) != HWK_OK || hwk_profile_start("parent", 0) != HWK_OK)
        return 2;
    second_work(60);
    hwk_profile *own = hwk_profile_stop(NULL);
    hwk_shutdown();
    return hits_in(own, "second_work") && !hits_in(own, "first_work") ? 0 : 3;
}

static void a_forked_child_starts_out_shut_down(void **state) {
    (void)state;
    assert_ok(hwk_init(NULL));
    first_work(60);
    hwk_profile *before = hwk_history(0, 0);
    assert_ok(hwk_profile_start("parent", 0));
    pid_t child = fork();
    if (!child)
        _exit(run_child(before));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    first_work(60);
    hwk_profile *after = hwk_profile_stop("parent");
    assert_true(hits_in(after, "first_work") && !hits_in(after, "second_work"));
    hwk_profile_delete(before);
    hwk_profile_delete(after);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_fail_cleanly_before_init),
        cmocka_unit_test_teardown(structs_may_be_of_other_versions, shut_down),
        cmocka_unit_test_teardown(profiles_overlap_and_outlive_the_library, shut_down),
        cmocka_unit_test_teardown(a_cpuprofile_tells_of_the_threads_that_it_leaves_out, shut_down),
        cmocka_unit_test_teardown(a_quiet_isolate_is_not_told_of_what_others_lost, shut_down),
        cmocka_unit_test_teardown(bad_outputs_are_errors, shut_down),
        cmocka_unit_test_teardown(unloaded_code_keeps_its_names, shut_down),
        cmocka_unit_test_teardown(threads_may_race_and_nothing_is_left_open, shut_down),
        cmocka_unit_test_teardown(a_forked_child_starts_out_shut_down, shut_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
