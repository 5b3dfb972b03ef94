#include "runtime/alloc/block_table.h"

#include <pthread.h>

#include "support/test.h"

enum { THREADS = 2, PER_THREAD = 500000 };

static struct block_table table;

static uintptr_t address_of(uintptr_t thread, uint64_t index) {
    return 0x7f0000000000 + (index * THREADS + thread) * 16;
}

// Returns how many answers were wrong.
static void *fill_and_empty(void *argument) {
    uintptr_t thread = (uintptr_t)argument, wrong = 0;
    for (uint64_t i = 1; i <= PER_THREAD; i++)
        wrong += !block_table_put(&table, address_of(thread, i), i);
    for (uint64_t i = 1; i <= PER_THREAD; i++)
        wrong += block_table_take(&table, address_of(thread, i)) != i;
    return (void *)wrong;
}

static void holds_a_million_blocks_from_two_threads(void **state) {
    (void)state;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, fill_and_empty, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) {
        void *wrong;
        pthread_join(threads[i], &wrong);
        assert_null(wrong);
    }
    for (uint64_t i = 1; i <= PER_THREAD; i++)
        assert_false(block_table_may_hold(&table, address_of(0, i)));
}

// These addresses are all one to the filter.
static void a_full_counter_hides_no_block(void **state) {
    (void)state;
    static struct block_table crowded;
    for (uint64_t i = 1; i <= 1000; i++)
        assert_true(block_table_put(&crowded, i << 42, i));
    assert_int_equal(block_table_take(&crowded, 0), 0);
    for (uint64_t i = 1; i <= 1000; i++) {
        assert_int_equal(block_table_take(&crowded, i << 42), i);
        assert_int_equal(block_table_take(&crowded, i << 42), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holds_a_million_blocks_from_two_threads),
        cmocka_unit_test(a_full_counter_hides_no_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
