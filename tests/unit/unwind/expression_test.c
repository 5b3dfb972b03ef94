#include "unwind/expression.h"

#include <dwarf.h>

#include "support/test.h"

static uint64_t result;

static enum expression_result evaluate(const Dwarf_Op *ops, size_t count) {
    static const uint64_t words[] = {0x1122334455667788, 42};
    struct registers registers = {0};
    register_set(&registers, REGISTER_SP, 1000);
    register_set(&registers, REGISTER_PC, 0x40b);
    struct stack_memory memory = {{{1000, (const uint8_t *)words, sizeof words}}};
    return expression_evaluate(ops, count, &(struct expression_input){&registers, &memory, 2000},
                               &result);
}

#define OP(name, ...) \
    { .atom = DW_OP_##name, __VA_ARGS__ }
#define RUN(...) \
    evaluate((Dwarf_Op[]){__VA_ARGS__}, sizeof((Dwarf_Op[]){__VA_ARGS__}) / sizeof(Dwarf_Op))
#define YIELDS(value, ...) \
    (assert_int_equal(RUN(__VA_ARGS__), EXPRESSION_ADDRESS), assert_int_equal(result, value))

static void computes(void **state) {
    (void)state;
    // A lazy PLT entry, after its push.
    YIELDS(1016, OP(breg7, .number = 8), OP(breg16), OP(lit15), OP(and), OP(lit11), OP(ge),
           OP(lit3), OP(shl), OP(plus));
    YIELDS(42, OP(breg7, .number = 8), OP(deref));
    YIELDS(0x7788, OP(breg7), OP(deref_size, .number = 2));
    YIELDS(2008, OP(call_frame_cfa), OP(plus_uconst, .number = 8));
    YIELDS(1, OP(lit1), OP(lit2), OP(swap), OP(minus));
    YIELDS(2, OP(lit1), OP(lit2), OP(lit3), OP(rot));
    YIELDS(INT64_MIN, OP(const8u, .number = 1ull << 63), OP(lit1), OP(neg), OP(div));
    YIELDS(5, OP(lit5), OP(lit1, .offset = 1), OP(bra, .number = 1, .offset = 2),
           OP(lit6, .offset = 5));
    assert_int_equal(RUN(OP(reg7)), EXPRESSION_VALUE);
}

static void refuses(void **state) {
    (void)state;
    assert_int_equal(RUN(OP(breg7, .number = 9), OP(deref)), EXPRESSION_NO_MEMORY);
    assert_int_equal(RUN(OP(breg6)), EXPRESSION_INVALID);
    assert_int_equal(RUN(OP(lit1), OP(plus)), EXPRESSION_INVALID);
    assert_int_equal(RUN(OP(lit1), OP(lit0), OP(div)), EXPRESSION_INVALID);
    assert_int_equal(RUN(OP(skip, .number = (Dwarf_Word)-3)), EXPRESSION_INVALID);
    assert_int_equal(RUN(OP(lit1), OP(skip, .number = (Dwarf_Word)-4, .offset = 1)),
                     EXPRESSION_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(computes), cmocka_unit_test(refuses)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
