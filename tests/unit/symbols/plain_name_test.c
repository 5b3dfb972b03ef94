#include "support/test.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "symbols/dwarf/lines.h"
#include "symbols/plain_name.h"

static const char *const names[][2] = {
    {"memcpy@@GLIBC_2.14", "memcpy"},
    {"__GI___libc_free.part.0", "__libc_free"},
    {"f.constprop.0.isra.0.cold", "f"},
    {"f.llvm.123456", "f"},
    {"main._omp_fn.1.cold", "main._omp_fn.1"},
    {".omp_outlined.", ".omp_outlined."},
    {"_Znot_mangled", "_Znot_mangled"},
    {"_ZNK1a1bIiE1cEi.cold", "a::b<int>::c"},
    {"_Z3maxIiET_S0_S0_", "max<int>"},
    {"_Z5labelB5cxx11i", "label"},
    {"_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f"},
    {"_ZZ1fiENKUlPcE0_clES_", "f::{lambda#2}::operator()"},
    {"_ZZNK1aclEiENKUlvE_clEv", "a::operator()::{lambda#1}::operator()"},
    {"_ZNKSt8functionIFviEEclEi", "std::function<void (int)>::operator()"},
    {"_ZThn8_N1a1fEi", "non-virtual thunk to a::f"},
    {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42", "core::ptr::drop_in_place"},
    {"_ZN20_$LT$a..B$GT$$u20$.c1f17h0123456789abcdefE", "<a::B> .c::f"},
    {"_RNvNtCs1234_5crate6module4work", "crate::module::work"},
};

static void names_are_plain(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *name = plain_name(names[i][0]);
        assert_string_equal(name, names[i][1]);
    }
}

static void mutated_names_still_give_a_name(void **state) {
    (void)state;
    static const char letters[] = "0123456789_.$()<>@BCEFGIKLMNRSTUXZlsv";
    uint64_t seed = 1;
    for (int round = 0; round < 100000; round++) {
        AUTO_FREE char *symbol = xstrdup(names[random_below(&seed, COUNT_OF(names))][0]);
        for (uint64_t changes = 1 + random_below(&seed, 3); changes; changes--)
            symbol[random_below(&seed, strlen(symbol))] =
                letters[random_below(&seed, sizeof letters - 1)];
        AUTO_FREE char *name = plain_name(symbol);
        assert_true(*name);
    }
}

// Each parameter names the one before it twice, so the text doubles thirty times.
static void a_name_that_would_explode_stays_mangled(void **state) {
    (void)state;
    char mangled[512] = "_Z1fI1aIiiE";
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTU"; *digit; digit++)
        snprintf(strchr(mangled, 0), 16, "S0_IS%c_S%c_E", *digit, *digit);
    snprintf(strchr(mangled, 0), 16, "Evv");
    AUTO_FREE char *name = plain_name(mangled);
    assert_string_equal(name, mangled);
}

static void paths_are_normalized(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"/a/./b//../c.h", "/a/c.h"}, {"/../a", "/a"},        {"./io/../sys/x.c", "sys/x.c"},
        {"a/../../../b", "../../b"},  {"../a/../b/", "../b"}, {"/a/..b/.c", "/a/..b/.c"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *path = xstrdup(cases[i][0]);
        normalize_path(path);
        assert_string_equal(path, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_plain),
        cmocka_unit_test(mutated_names_still_give_a_name),
        cmocka_unit_test(a_name_that_would_explode_stays_mangled),
        cmocka_unit_test(paths_are_normalized),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
