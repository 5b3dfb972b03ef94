#include "support/test.h"

#include "base/cursor.h"
#include "base/id_map.h"
#include "base/intern.h"
#include "base/sort.h"

static void id_map_agrees_with_an_array(void **state) {
    (void)state;
    enum { KEYS = 500 };
    uint32_t expected[KEYS] = {0};
    struct id_map map = {0};
    uint64_t seed = 1;
    for (uint32_t step = 1; step < 100000; step++) {
        uint32_t key = (uint32_t)random_below(&seed, KEYS);
        assert_int_equal(id_map_get(&map, id_pair(key, 0)), expected[key]);
        expected[key] = random_below(&seed, 2) ? step : 0;
        if (expected[key])
            id_map_put(&map, id_pair(key, 0), step);
        else
            id_map_remove(&map, id_pair(key, 0));
    }
    size_t present = 0;
    for (size_t key = 0; key < KEYS; key++)
        present += expected[key] != 0;
    assert_int_equal(map.count, present);
    id_map_deinit(&map);
}

static void equal_strings_share_an_id(void **state) {
    (void)state;
    struct intern_table table = {0};
    assert_int_equal(intern_string(&table, NULL), 0);
    assert_int_equal(intern_string(&table, "main"), 1);
    assert_int_equal(intern_string(&table, "mai"), 2);
    assert_int_equal(intern_bytes(&table, "mainly", 4), 1);
    assert_string_equal(interned_text(&table, 2), "mai");
    intern_table_deinit(&table);
}

static void cursor_stays_failed_after_a_short_read(void **state) {
    (void)state;
    struct cursor cursor = cursor_over("\xac\x02hi\0\x01\x02", 7);
    assert_int_equal(cursor_varint(&cursor), 300);
    assert_string_equal(cursor_string(&cursor), "hi");
    assert_false(cursor.failed);
    assert_int_equal(cursor_u32(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.failed);
}

static void short_varints_read_like_any(void **state) {
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 10000; round++) {
        uint8_t bytes[6];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)rand_r(&seed);
        size_t size = (size_t)rand_r(&seed) % sizeof bytes;
        struct cursor slow = cursor_over(bytes, size), quick = slow;
        uint64_t expected = cursor_varint(&slow), value = expected;
        bool is_short = size >= 4 && !slow.failed && slow.at <= bytes + 4;
        assert_int_equal(cursor_short_varint(&quick, &value), is_short);
        assert_int_equal(value, expected);
        assert_ptr_equal(quick.at, is_short ? slow.at : bytes);
    }
}

typedef ARRAY(int) numbers;

static void reserve_too_much(void *array) {
    array_reserve((numbers *)array, SIZE_MAX / 2);
}

static void fail_twice(void *array) {
    assert_false(try_with_memory(reserve_too_much, array));
    out_of_memory();
}

static void an_array_that_cannot_grow_stays_as_it_was(void **state) {
    (void)state;
    numbers array = {0};
    array_push(&array, 7);
    size_t capacity = array.capacity;
    assert_false(try_with_memory(fail_twice, &array));
    assert_true(array.capacity == capacity && array.count == 1 && array.items[0] == 7);
    array_deinit(&array);
}

static int compare_high_halves(const void *left, const void *right, void *comparisons) {
    ++*(size_t *)comparisons;
    return (int)(*(const uint64_t *)left >> 32) - (int)(*(const uint64_t *)right >> 32);
}

static void sorting_is_stable_and_quick_on_runs(void **state) {
    (void)state;
    uint64_t seed = 1, items[1000], sum = 0;
    for (size_t count = 0; count < COUNT_OF(items); count += 1 + count / 8) {
        size_t comparisons = 0;
        for (uint32_t i = 0; i < count; i++)
            sum += items[i] = id_pair((uint32_t)random_below(&seed, 50), i);
        sort_runs(items, count, sizeof *items, compare_high_halves, &comparisons);
        for (size_t i = 0; i < count; i++) {
            assert_true(!i || items[i - 1] < items[i]);
            sum -= items[i];
        }
        assert_int_equal(sum, 0);
        comparisons = 0;
        sort_runs(items, count, sizeof *items, compare_high_halves, &comparisons);
        assert_true(comparisons <= count);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_array_that_cannot_grow_stays_as_it_was),
        cmocka_unit_test(sorting_is_stable_and_quick_on_runs),
        cmocka_unit_test(id_map_agrees_with_an_array),
        cmocka_unit_test(equal_strings_share_an_id),
        cmocka_unit_test(cursor_stays_failed_after_a_short_read),
        cmocka_unit_test(short_varints_read_like_any),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
