#include "support/test.h"

#include "symbols/range_map.h"

static void the_outer_chain_has_every_range_around_an_address(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (uint32_t count = 0; count < 2000; count = count * 2 + 1) {
        range_map map = {0};
        unsigned shift = (unsigned)random_below(&seed, 50);
        for (uint32_t i = 0; i < count; i++) {
            uint64_t start = random_below(&seed, 3000);
            range_map_add(&map, start << shift, (start + random_below(&seed, 40)) << shift, i);
        }
        range_map_sort(&map);
        for (uint64_t point = 0; point < 3100; point++) {
            uint64_t address = point << shift;
            const struct range *last = NULL;
            size_t around = 0;
            array_each (&map, range)
                if (range->start <= address && address < range->end) {
                    assert_true(!last || last->start < range->start ||
                                (last->start == range->start && last->end >= range->end));
                    last = range;
                    around++;
                }
            assert_ptr_equal(range_map_find(&map, address), last);
            for (; last; last = range_map_outer(&map, last))
                around -= address < last->end;
            assert_int_equal(around, 0);
        }
        array_deinit(&map);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outer_chain_has_every_range_around_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
