// The DWARF expressions of unwind tables, which are untrusted.
#pragma once

#include <elfutils/libdw.h>

#include "unwind/machine.h"

enum expression_result {
    EXPRESSION_ADDRESS, // The result says where the value is.
    EXPRESSION_VALUE,
    EXPRESSION_NO_MEMORY, // It reads outside the stack copies.
    EXPRESSION_INVALID,
};

struct expression_input {
    const struct registers *registers;
    const struct stack_memory *memory;
    uint64_t frame_address;
};

enum expression_result expression_evaluate(const Dwarf_Op *ops, size_t count,
                                           const struct expression_input *input, uint64_t *result);
