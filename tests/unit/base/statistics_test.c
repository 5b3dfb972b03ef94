#include "support/test.h"

#include <math.h>

#include "base/statistics.h"

static void assert_near(double got, double expected, double share) {
    if (!(fabs(got - expected) <= share * expected))
        fail_msg("%g is not %g", got, expected);
}

static void binomial_tails_equal_their_sums(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        int trials = 1 + (int)random_below(&seed, 200);
        double chance = (double)(50 + random_below(&seed, 900)) / 1000;
        double term = pow(chance, trials), sum = 0;
        for (int hits = trials; hits >= 0; hits--) {
            sum += term;
            assert_near(binomial_tail(hits, trials, chance), sum, 1e-8);
            term *= hits / (trials - hits + 1.0) * (1 - chance) / chance;
        }
    }
    assert_near(binomial_tail(5e6 + 3162.8, 1e7, 0.5), normal_tail(2), 1e-3);
    assert_true(binomial_tail(3, 2, 0.5) == 0);
}

static void bounds_equal_the_tables(void **state) {
    (void)state;
    assert_near(normal_bound(0.025), 1.959964, 1e-6);
    assert_near(student_bound(0.025, 1), 12.7062, 1e-5);
    assert_near(student_bound(0.005, 10), 3.16927, 1e-5);
    assert_near(student_tail(-2.22814, 10), 0.975, 1e-5);
    assert_near(student_tail(0, 3), 0.5, 1e-9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(binomial_tails_equal_their_sums),
        cmocka_unit_test(bounds_equal_the_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
