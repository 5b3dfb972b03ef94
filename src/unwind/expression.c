#include "unwind/expression.h"

#include <dwarf.h>

enum { MAX_DEPTH = 32, MAX_STEPS = 256 };

struct evaluation {
    const struct expression_input *input;
    uint64_t stack[MAX_DEPTH];
    size_t depth;
    enum expression_result outcome;
};

static void push(struct evaluation *state, uint64_t value) {
    if (state->depth < MAX_DEPTH)
        state->stack[state->depth++] = value;
    else
        state->outcome = EXPRESSION_INVALID;
}

static uint64_t pick(struct evaluation *state, uint64_t from_top) {
    if (from_top < state->depth)
        return state->stack[state->depth - 1 - from_top];
    state->outcome = EXPRESSION_INVALID;
    return 0;
}

static uint64_t pop(struct evaluation *state) {
    uint64_t value = pick(state, 0);
    state->depth -= state->depth > 0;
    return value;
}

static void push_register(struct evaluation *state, uint64_t number, uint64_t offset) {
    if (register_known(state->input->registers, number))
        push(state, state->input->registers->values[number] + offset);
    else
        state->outcome = EXPRESSION_INVALID;
}

static void dereference(struct evaluation *state, uint64_t size) {
    uint64_t value = 0;
    if (!stack_read(state->input->memory, pop(state), &value))
        state->outcome = EXPRESSION_NO_MEMORY;
    push(state, size < sizeof value ? value & ((UINT64_C(1) << 8 * size) - 1) : value);
}

static bool combine(uint8_t atom, uint64_t a, uint64_t b, uint64_t *result) {
    int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
    // clang-format off
    switch (atom) {
    case DW_OP_plus:  *result = a + b; return true;
    case DW_OP_minus: *result = a - b; return true;
    case DW_OP_mul:   *result = a * b; return true;
    case DW_OP_and:   *result = a & b; return true;
    case DW_OP_or:    *result = a | b; return true;
    case DW_OP_xor:   *result = a ^ b; return true;
    case DW_OP_shl:   *result = b < 64 ? a << b : 0; return true;
    case DW_OP_shr:   *result = b < 64 ? a >> b : 0; return true;
    case DW_OP_shra:  *result = (uint64_t)(signed_a >> (b < 64 ? b : 63)); return true;
    case DW_OP_eq:    *result = a == b; return true;
    case DW_OP_ne:    *result = a != b; return true;
    case DW_OP_lt:    *result = signed_a < signed_b; return true;
    case DW_OP_le:    *result = signed_a <= signed_b; return true;
    case DW_OP_gt:    *result = signed_a > signed_b; return true;
    case DW_OP_ge:    *result = signed_a >= signed_b; return true;
    case DW_OP_mod:   *result = b ? a % b : 0; return b;
    case DW_OP_div:   *result = signed_b == -1 || !b ? -a : (uint64_t)(signed_a / signed_b); return b;
    default:          return false;
    }
    // clang-format on
}

// Moves the top entry down below the next `count`.
static void sink_top(struct evaluation *state, size_t count) {
    uint64_t top = pick(state, 0);
    if (count >= state->depth) {
        state->outcome = EXPRESSION_INVALID;
        return;
    }
    uint64_t *bottom = &state->stack[state->depth - 1 - count];
    memmove(bottom + 1, bottom, count * sizeof *bottom);
    *bottom = top;
}

static void execute(struct evaluation *state, const Dwarf_Op *op) {
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(state, op->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        push(state, op->number);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(state, op->atom - DW_OP_breg0, op->number);
        break;
    case DW_OP_bregx:
        push_register(state, op->number, op->number2);
        break;
    case DW_OP_reg0 ... DW_OP_reg31:
    case DW_OP_regx:
        state->outcome = EXPRESSION_VALUE;
        push_register(state,
                      op->atom == DW_OP_regx ? op->number : op->atom - (Dwarf_Word)DW_OP_reg0, 0);
        break;
    case DW_OP_call_frame_cfa:
        push(state, state->input->frame_address);
        break;
    case DW_OP_stack_value:
        state->outcome = EXPRESSION_VALUE;
        break;
    case DW_OP_deref:
    case DW_OP_deref_size:
        dereference(state, op->atom == DW_OP_deref ? sizeof(uint64_t) : op->number);
        break;
    case DW_OP_dup:
    case DW_OP_over:
    case DW_OP_pick:
        push(state, pick(state, op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over));
        break;
    case DW_OP_drop:
        pop(state);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        sink_top(state, op->atom == DW_OP_swap ? 1 : 2);
        break;
    case DW_OP_plus_uconst:
        push(state, pop(state) + op->number);
        break;
    case DW_OP_neg:
        push(state, -pop(state));
        break;
    case DW_OP_not:
        push(state, ~pop(state));
        break;
    case DW_OP_abs: {
        uint64_t value = pop(state);
        push(state, (int64_t)value < 0 ? -value : value);
        break;
    }
    case DW_OP_nop:
        break;
    default: {
        uint64_t right = pop(state), left = pop(state), result = 0;
        if (!combine(op->atom, left, right, &result))
            state->outcome = EXPRESSION_INVALID;
        push(state, result);
    }
    }
}

// A target that is no operation's offset lies at the end.
static size_t branch_target(const Dwarf_Op *ops, size_t count, const Dwarf_Op *branch) {
    enum { BRANCH_SIZE = 3 };
    Dwarf_Word offset = branch->offset + BRANCH_SIZE + (Dwarf_Word)(int16_t)branch->number;
    for (size_t i = 0; i < count; i++)
        if (ops[i].offset == offset)
            return i;
    return count;
}

enum expression_result expression_evaluate(const Dwarf_Op *ops, size_t count,
                                           const struct expression_input *input, uint64_t *result) {
    struct evaluation state = {.input = input, .outcome = EXPRESSION_ADDRESS};
    for (size_t next = 0, steps = 0; next < count && state.outcome == EXPRESSION_ADDRESS; steps++) {
        const Dwarf_Op *op = &ops[next++];
        if (steps == MAX_STEPS)
            return EXPRESSION_INVALID;
        if (op->atom != DW_OP_skip && op->atom != DW_OP_bra)
            execute(&state, op);
        else if (op->atom == DW_OP_skip || pop(&state))
            next = branch_target(ops, count, op);
    }
    *result = pop(&state);
    return state.outcome;
}
