// A call may never return, and what follows it then belongs to other code. So paths with the fewest
// calls come first, and each call must have the aligned stack that the ABI demands, unless its
// callee is seen to return: compilers drop the alignment for callees that they know.
#include "base/array.h"
#include "base/id_map.h"
#include "unwind/cpu.h"
#include "unwind/inference.h"
#include "unwind/trace_x86_64.h"

enum { MOST_STEPS = 20000, MOST_EXITS = 8, KEPT_CALLS = 6, CALL_ALIGNMENT = 16 };

struct path {
    struct trace trace;
    struct {
        struct value sp;
        uint64_t target; // 0 if it is not direct.
    } calls[KEPT_CALLS];
    uint8_t call_count;
    bool popped;
};

typedef ARRAY(struct path) path_list;

struct search {
    struct module *module;
    bool through_pointers;
    path_list ready, later;     // Those in `later` have one more call behind them.
    struct id_map seen, depths; // `depths` counts the stack pointers seen at each address.
    uint32_t most_depths;       // 0 for no limit.
    size_t steps;
};

static void search_deinit(struct search *search) {
    array_deinit(&search->ready);
    array_deinit(&search->later);
    id_map_deinit(&search->seen);
    id_map_deinit(&search->depths);
}

static bool first_visit(struct search *search, const struct trace *trace) {
    struct value sp = trace->registers[REGISTER_SP];
    uint64_t key = trace->pc ^ id_pair((uint32_t)sp.offset << 7 | sp.kind << 5 | sp.base, 0);
    bool first = !id_map_get(&search->seen, key);
    id_map_put(&search->seen, key, 1);
    if (!first || !search->most_depths)
        return first;
    uint32_t depths = id_map_get(&search->depths, trace->pc) + 1;
    id_map_put(&search->depths, trace->pc, depths);
    return depths <= search->most_depths;
}

// The path stands after the call.
static void pass_call(struct search *search, struct path *path, const struct instruction *call) {
    uint64_t start, end;
    if (module_function_range(search->module, path->trace.pc - 1, &start, &end) &&
        path->trace.pc >= end)
        return;
    if (path->call_count < KEPT_CALLS) {
        path->calls[path->call_count].sp = path->trace.registers[REGISTER_SP];
        path->calls[path->call_count++].target = call->operation == OP_CALL ? call->target : 0;
    }
    array_push(&search->later, *path);
}

// The first entry of a PLT jumps to the lazy binder, with two words on top of the return address.
static bool enters_binder(const struct module *module, uint64_t pc, uint64_t pointer) {
    enum { PUSH_LENGTH = 6 };
    struct instruction push;
    return instruction_at(module, pc - PUSH_LENGTH, &push) && push.operation == OP_PUSH &&
           push.target + WORD_SIZE == pointer;
}

// Code that removes its own arguments, as V8's does, leaves its frame and pops the return address.
static bool pops_return_address(const struct trace *trace, const struct instruction *next) {
    return next->operation == OP_POP && next->destination != NO_REGISTER &&
           !(PRESERVED_MASK >> next->destination & 1) &&
           value_equal(trace->registers[REGISTER_SP],
                       (struct value){VALUE_SUM, REGISTER_BP, WORD_SIZE}) &&
           value_equal(trace->registers[REGISTER_BP], (struct value){VALUE_LOADED, REGISTER_BP, 0});
}

// True if the path gets to where the return address is on top of the stack.
static bool follow(struct search *search, struct path *path) {
    struct trace *trace = &path->trace;
    struct instruction next;
    while (search->steps++ < MOST_STEPS && first_visit(search, trace) &&
           instruction_at(search->module, trace->pc, &next)) {
        if (next.operation == OP_JUMP_POINTER &&
            enters_binder(search->module, trace->pc, next.target))
            trace->registers[REGISTER_SP].offset += 2 * WORD_SIZE;
        if (next.operation == OP_RETURN || next.operation == OP_JUMP_POINTER ||
            (search->through_pointers && pops_return_address(trace, &next)))
            return true;
        if (next.operation == OP_JUMP_COMPUTED || next.operation == OP_STOP)
            return next.operation == OP_JUMP_COMPUTED && search->through_pointers && path->popped;
        trace_execute(trace, &next);
        if (is_call(&next)) {
            path->popped = false;
            pass_call(search, path, &next);
            return false;
        }
        if (next.operation == OP_BRANCH) {
            path->popped = false;
            array_push(&search->ready, *path);
            array_last(&search->ready).trace.pc = next.target;
        }
        path->popped |= next.operation == OP_POP || next.operation == OP_LEAVE;
    }
    return false;
}

static bool next_exit(struct search *search, struct path *path) {
    while (search->steps < MOST_STEPS && (search->ready.count || search->later.count)) {
        if (!search->ready.count) {
            path_list empty = search->ready;
            search->ready = search->later;
            search->later = empty;
        }
        *path = search->ready.items[--search->ready.count];
        if (follow(search, path))
            return true;
    }
    return false;
}

bool function_returns(struct module *module, uint64_t start) {
    // A loop that pushes, as V8's do with arguments, would otherwise use up every step.
    struct search search = {.module = module, .most_depths = 8};
    struct path path = {0};
    trace_init(&path.trace, start);
    array_push(&search.ready, path);
    bool returns = false;
    // A stub only passes the call on, to a function that may be exit.
    for (struct instruction last; !returns && next_exit(&search, &path);)
        returns = value_equal(path.trace.registers[REGISTER_SP], value_of(REGISTER_SP)) &&
                  instruction_at(module, path.trace.pc, &last) && last.operation == OP_RETURN;
    search_deinit(&search);
    return returns;
}

static bool calls_are_credible(struct module *module, const struct path *path, struct rule rule) {
    for (size_t i = 0; i < path->call_count; i++) {
        struct value sp = path->calls[i].sp;
        if (value_is_from(sp, rule.base) && ((int64_t)rule.offset - sp.offset) % CALL_ALIGNMENT &&
            !(path->calls[i].target && function_returns(module, path->calls[i].target)))
            return false;
    }
    return true;
}

static struct rule rule_at_exit(const struct trace *trace) {
    struct value sp = trace->registers[REGISTER_SP], returned = trace_load(trace, sp);
    struct rule rule = {RULE_SIMPLE, sp.base, .offset = sp.offset + WORD_SIZE,
                        .flags = RULE_INFERRED};
    if (returned.kind == VALUE_SUM && !returned.offset)
        rule.return_register = returned.base + 1;
    else if (!value_equal(returned, (struct value){VALUE_LOADED, sp.base, sp.offset}))
        return (struct rule){.kind = RULE_NONE};
    for (int i = 0; i < PRESERVED_COUNT; i++) {
        struct value value = trace->registers[preserved_registers[i]];
        if (value.kind == VALUE_LOADED && value.base == rule.base)
            rule.saved[i] = saved_slot((int64_t)value.offset - rule.offset);
        else if (!value_equal(value, value_of(preserved_registers[i])))
            rule.saved[i] = SAVED_NOWHERE;
    }
    return rule;
}

struct rule infer_from_exit(struct module *module, struct place place, bool through_pointers) {
    struct search search = {.module = module, .through_pointers = through_pointers};
    struct path path = {0};
    struct instruction call;
    trace_init(&path.trace, place.pc);
    if (place.interrupted)
        array_push(&search.ready, path);
    else if (call_before(module, place.pc, &call))
        pass_call(&search, &path, &call);

    struct rule rule = {.kind = RULE_NONE};
    for (int i = 0; rule.kind == RULE_NONE && i < MOST_EXITS && next_exit(&search, &path); i++) {
        struct rule found = rule_at_exit(&path.trace);
        if (found.kind != RULE_NONE && calls_are_credible(module, &path, found))
            rule = found;
    }
    search_deinit(&search);
    return rule;
}
