// version-1.hwk stands for the recordings that users keep. Never make it anew.
#include "formats/recordings.h"

static void assert_run(const struct profile *profile) {
    assert_true(profile->complete);
    assert_string_equal(profile->start.engine, "perf");
    assert_string_equal(profile->start.command, "./app 'two words'");
    assert_int_equal(profile->start.time_ns, 5000000000);
    assert_int_equal(profile->start.epoch_ns, 1700000000000000000);
    assert_int_equal(profile->start.period_ns, 1003009);
    assert_int_equal(profile->end.time_ns, 6020000000);
    assert_int_equal(profile->end.user_ns, 1003000000);
    assert_int_equal(profile->end.system_ns, 20000000);
    assert_int_equal(profile->end.exit_status, 130);
    assert_int_equal(profile->lost_samples, 3);
    assert_int_equal(profile->notes.count, 1);
    assert_int_equal(profile->notes.items[0].level, NOTE_WARNING);
}

static void assert_definitions(const struct profile *profile) {
    static const char *const lines[] = {
        "module 1 /bin/app|0123abcd\n",
        "function main|/src/app.c||10 0 0 1 0\n",
        "function app+0x2000|||0 0 0 1 1\n",
        "function hash|/src/hash.h|too big|3 4 7 1 0\n",
        "function [kernel]|||0 0 0 0 2\n",
        "frame 1 12 /src/app.c\n",
        "frame 1 2 /src/table.inc\nframe 3 5 /src/hash.h\n",
        "location 1140 1 1 1\nlocation 2000 1 2 1\nlocation 1108 1 3 2\n",
        "stack 0 1\nstack 1 2\nstack 1 3\nstack 0 4\n",
        "process 1 0 100 sh\nprocess 2 1 101 app\n",
        "thread 1 2 101 app\nthread 2 2 102 worker\n",
        "example|A warning.\n",
    };
    AUTO_FREE char *description = describe_profile(profile);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_contains(description, lines[i]);
}

static void assert_samples(const struct profile *profile) {
    assert_int_equal(profile->samples.count, 1001);
    for (int64_t i = 1; i <= 1001; i++) {
        struct sample expected = {5000000000 + i * 1003009 + i % 7 * 100, 1003009, 1 + i % 3,
                                  1 + i % 2, SAMPLE_CPU};
        if (i == 1001)
            expected = (struct sample){6010000000, 20000000, 4, 1, SAMPLE_UNSEEN};
        assert_memory_equal(&profile->samples.items[i - 1], &expected, sizeof expected);
    }
}

static void a_recording_of_version_1_keeps_its_meaning(void **state) {
    (void)state;
    struct profile *profile = profile_create();
    struct error error;
    assert_true(import_file(TESTS_DIR "/unit/formats/version-1.hwk", &profile->sink, &error));
    assert_run(profile);
    assert_definitions(profile);
    assert_samples(profile);
    profile_destroy(profile);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recording_of_version_1_keeps_its_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
