#include "unwind/trace_x86_64.h"

#include "unwind/cpu.h"

enum { LARGEST_OFFSET = 1 << 30 };

static const struct value unknown = {0};

void trace_init(struct trace *trace, uint64_t pc) {
    *trace = (struct trace){.pc = pc};
    for (unsigned number = 0; number < REGISTER_PC; number++)
        trace->registers[number] = value_of(number);
}

static struct value add(struct value value, int32_t amount) {
    int64_t sum = (int64_t)value.offset + amount;
    if (amount && (value.kind != VALUE_SUM || sum > LARGEST_OFFSET || sum < -LARGEST_OFFSET))
        return unknown;
    value.offset = (int32_t)sum;
    return value;
}

struct value trace_load(const struct trace *trace, struct value address) {
    if (address.kind != VALUE_SUM)
        return unknown;
    for (size_t i = 0; i < trace->store_count; i++)
        if (value_equal(trace->stores[i].address, address))
            return trace->stores[i].value;
    if (address.base == REGISTER_SP && address.offset < 0)
        return unknown;
    return (struct value){VALUE_LOADED, address.base, address.offset};
}

static void store(struct trace *trace, struct value address, struct value value, bool pushed) {
    if (address.kind != VALUE_SUM)
        return;
    bool is_save = value.kind == VALUE_SUM && !value.offset && PRESERVED_MASK >> value.base & 1;
    for (size_t i = 0; i < trace->store_count; i++) {
        if (value_equal(trace->stores[i].address, address)) {
            trace->stores[i].value = value;
            return;
        }
    }
    bool on_stack = pushed || address.base == REGISTER_SP || address.base == REGISTER_BP;
    if (((is_save && on_stack) || (pushed && address.offset >= 0)) &&
        trace->store_count < TRACE_STORES)
        trace->stores[trace->store_count++] = (struct store){address, value};
}

static void pop(struct trace *trace, uint8_t destination) {
    struct value *sp = &trace->registers[REGISTER_SP], value = trace_load(trace, *sp);
    *sp = add(*sp, WORD_SIZE);
    if (destination != NO_REGISTER)
        trace->registers[destination] = value;
}

void trace_execute(struct trace *trace, const struct instruction *instruction) {
    struct value *registers = trace->registers;
    uint8_t source = instruction->source, destination = instruction->destination;
    unsigned written = instruction->written;
    switch (instruction->operation) {
    case OP_PUSH: {
        struct value value = source == NO_REGISTER ? unknown : registers[source];
        registers[REGISTER_SP] = add(registers[REGISTER_SP], -WORD_SIZE);
        store(trace, registers[REGISTER_SP], value, true);
        break;
    }
    case OP_POP:
        pop(trace, destination);
        break;
    case OP_LEAVE:
        registers[REGISTER_SP] = registers[REGISTER_BP];
        pop(trace, REGISTER_BP);
        break;
    case OP_MOVE:
        registers[destination] = add(registers[source], instruction->offset);
        break;
    case OP_LOAD:
        registers[destination] = trace_load(trace, add(registers[source], instruction->offset));
        break;
    case OP_STORE:
        store(trace, add(registers[destination], instruction->offset), registers[source], false);
        break;
    default:
        if (is_call(instruction))
            written = ~(PRESERVED_MASK | 1u << REGISTER_SP);
    }
    for (unsigned number = 0; number < REGISTER_PC; number++)
        if (written >> number & 1)
            registers[number] = unknown;
    trace->after_call =
        is_call(instruction) || (trace->after_call && instruction->operation == OP_PADDING);
    trace->pc =
        instruction->operation == OP_JUMP ? instruction->target : trace->pc + instruction->length;
}
