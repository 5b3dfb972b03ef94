#include "unwind/unwind.h"

#include "unwind/expression.h"

enum step { STEP_DONE, STEP_ROOT, STEP_NO_MEMORY, STEP_FAILED };

struct walk {
    struct registers registers;
    bool interrupted; // The pc is where the thread stopped, not a return address.
    const struct stack_memory *memory;
    struct code_map *map;
};

// A call leaves only the preserved registers as they were.
static uint32_t known_after_return(uint32_t known) {
    uint32_t kept = 1u << REGISTER_SP | 1u << REGISTER_PC;
    for (int i = 0; i < PRESERVED_COUNT; i++)
        kept |= 1u << preserved_registers[i];
    return known & kept;
}

// Tables often go on naming a register's slot after an epilogue has popped it. That slot is below
// the copy, and the value is back in the register.
static bool was_popped(const struct walk *walk, uint64_t slot) {
    return walk->interrupted && slot < walk->registers.values[REGISTER_SP];
}

static void restore(const struct walk *walk, struct registers *caller, unsigned number,
                    uint64_t slot) {
    uint64_t value;
    if (stack_read(walk->memory, slot, &value))
        register_set(caller, number, value);
    else if (!was_popped(walk, slot))
        caller->known &= ~(1u << number);
}

static enum step step_simple(struct walk *walk, const struct rule *rule) {
    struct registers *registers = &walk->registers;
    if (!register_known(registers, rule->base))
        return STEP_FAILED;
    uint64_t frame = registers->values[rule->base] + (uint64_t)(int64_t)rule->offset, pc;
    if (frame <= registers->values[REGISTER_SP])
        return STEP_FAILED;
    if (!stack_read(walk->memory, frame + (uint64_t)RETURN_ADDRESS_OFFSET, &pc))
        return STEP_NO_MEMORY;
    for (int i = 0; i < PRESERVED_COUNT; i++)
        if (rule->saved[i])
            restore(walk, registers, preserved_registers[i],
                    frame + (uint64_t)((int64_t)rule->saved[i] * WORD_SIZE));
    registers->values[REGISTER_SP] = frame;
    registers->values[REGISTER_PC] = pc;
    if (walk->interrupted)
        registers->known = known_after_return(registers->known);
    walk->interrupted = false;
    return STEP_DONE;
}

static enum expression_result evaluate(const struct rule_table *table, struct op_range range,
                                       const struct expression_input *input, uint64_t *result) {
    return range.count
               ? expression_evaluate(&table->ops.items[range.first], range.count, input, result)
               : EXPRESSION_INVALID;
}

static enum step step_general(struct walk *walk, const struct rule_table *table,
                              const struct general_rule *rule) {
    struct expression_input input = {&walk->registers, walk->memory, 0};
    uint64_t frame = 0;
    enum expression_result found = evaluate(table, rule->frame_address, &input, &frame);
    if (found == EXPRESSION_NO_MEMORY || found == EXPRESSION_INVALID)
        return found == EXPRESSION_NO_MEMORY ? STEP_NO_MEMORY : STEP_FAILED;
    input.frame_address = frame;

    struct registers caller = walk->registers;
    caller.known = known_after_return(caller.known);
    caller.values[REGISTER_SP] = frame;
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (!rule->registers[number].count && number != REGISTER_PC)
            continue;
        uint64_t result = 0;
        found = evaluate(table, rule->registers[number], &input, &result);
        if (found == EXPRESSION_VALUE)
            register_set(&caller, number, result);
        else if (found != EXPRESSION_ADDRESS)
            caller.known &= ~(1u << number);
        else if (number != REGISTER_PC)
            restore(walk, &caller, number, result);
        else if (!stack_read(walk->memory, result, &caller.values[REGISTER_PC]))
            return STEP_NO_MEMORY;
    }
    // Only an interrupted function can have taken its return address off the stack, as vfork does.
    bool advanced = caller.values[REGISTER_SP] > walk->registers.values[REGISTER_SP] ||
                    (walk->interrupted && !rule->interrupts);
    if (!register_known(&caller, REGISTER_PC) || !register_known(&caller, REGISTER_SP) || !advanced)
        return STEP_FAILED;
    walk->registers = caller;
    walk->interrupted = rule->interrupts;
    return STEP_DONE;
}

static enum step step_signal(struct walk *walk) {
    walk->interrupted = true;
    return restore_signal_context(&walk->registers, walk->memory) ? STEP_DONE : STEP_NO_MEMORY;
}

static bool is_return_address(const struct walk *walk, uint64_t address) {
    struct code_region region;
    if (!walk->map->find(walk->map, address - 1, false, &region))
        return false;
    return !region.rules || follows_call(region.rules->module, address - region.bias) ||
           is_signal_return(region.rules->module, address - region.bias);
}

// The register may hold anything, so the result counts only if it is a plausible return address.
static enum step step_by_frame_pointer(struct walk *walk) {
    static const struct rule linked = {RULE_SIMPLE, REGISTER_FP, {-2}, 2 * WORD_SIZE};
    struct walk attempt = *walk;
    if (attempt.registers.values[REGISTER_FP] % WORD_SIZE ||
        step_simple(&attempt, &linked) != STEP_DONE ||
        !is_return_address(walk, attempt.registers.values[REGISTER_PC]))
        return STEP_FAILED;
    *walk = attempt;
    return STEP_DONE;
}

static enum step step(struct walk *walk, struct rule_table *table, uint64_t address) {
    struct rule rule = table ? rule_table_find(table, address) : (struct rule){.kind = RULE_NONE};
    switch (rule.kind) {
    case RULE_SIMPLE:
        return step_simple(walk, &rule);
    case RULE_ROOT:
        return STEP_ROOT;
    case RULE_GENERAL:
        return step_general(walk, table, &table->general.items[rule.offset]);
    case RULE_SIGNAL:
        return step_signal(walk);
    default:
        return step_by_frame_pointer(walk);
    }
}

enum unwind_end unwind(const struct registers *registers, const struct stack_memory *memory,
                       struct code_map *map, frame_list *frames) {
    struct walk walk = {*registers, true, memory, map};
    struct code_region region = {0};
    for (frames->count = 0; frames->count < UNWIND_MAX_FRAMES;) {
        uint64_t pc = walk.registers.values[REGISTER_PC] - !walk.interrupted;
        if ((pc < region.start || pc >= region.end) && !map->find(map, pc, true, &region)) {
            if (!walk.interrupted)
                return UNWIND_NO_RULE; // The last step must have been wrong.
            region = (struct code_region){0};
        }
        uint64_t address = pc - region.bias;
        array_push(frames, (struct unwound_frame){region.module ? address : 0, region.module});

        switch (step(&walk, region.rules, address)) {
        case STEP_DONE:
            if (!walk.registers.values[REGISTER_PC] && !walk.interrupted)
                return UNWIND_ROOT;
            break;
        case STEP_ROOT:
            return UNWIND_ROOT;
        case STEP_NO_MEMORY:
            return UNWIND_COPY_ENDED;
        case STEP_FAILED:
            return region.rules ? UNWIND_NO_RULE : UNWIND_UNKNOWN_CODE;
        }
    }
    return UNWIND_COPY_ENDED;
}
