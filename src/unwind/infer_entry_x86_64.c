// Every path through the function is followed. Where two of them meet with different stack
// pointers, as after alloca, the stack pointer is unknown from there on.
#include "base/array.h"
#include "base/id_map.h"
#include "unwind/cpu.h"
#include "unwind/inference.h"
#include "unwind/trace_x86_64.h"

enum {
    MOST_STEPS = 60000,
    SEARCH_DISTANCE = 4096, // For a function's start, or its end.
    MOST_STARTS = 48,
    CALL_ALIGNMENT = 16,
    UNKNOWN_DEPTH = 1, // Real ones are stored as even numbers.
};

static const struct rule no_rule = {.kind = RULE_NONE};

struct survey {
    struct module *module;
    struct place place;
    uint64_t start, end;
    ARRAY(struct trace) pending;
    struct id_map depths; // By address.
    size_t steps;
    bool arrived, has_switch;
    struct trace at_place, at_switch;
};

static bool keeps_frame_pointer(const struct trace *trace) {
    struct value bp = trace->registers[REGISTER_BP];
    return value_is_from(bp, REGISTER_SP) &&
           value_equal(trace_load(trace, bp), value_of(REGISTER_BP));
}

static uint32_t depth_code(const struct trace *trace) {
    struct value sp = trace->registers[REGISTER_SP];
    return value_is_from(sp, REGISTER_SP) ? ((uint32_t)sp.offset << 2) + 2 : UNKNOWN_DEPTH;
}

// False if the path adds nothing to what is known at its address.
static bool visit(struct survey *survey, struct trace *trace) {
    uint32_t before = id_map_get(&survey->depths, trace->pc);
    if (before == depth_code(trace) || before == UNKNOWN_DEPTH ||
        (before && trace->after_call && !keeps_frame_pointer(trace)))
        return false;
    if (before)
        trace->registers[REGISTER_SP] = (struct value){0};
    id_map_put(&survey->depths, trace->pc, depth_code(trace));
    return true;
}

static void note_switch(struct survey *survey, const struct trace *trace) {
    // With an empty frame it may be a tail call, so any other jump says more.
    if (!survey->has_switch || depth_code(trace) == UNKNOWN_DEPTH ||
        value_equal(survey->at_switch.registers[REGISTER_SP], value_of(REGISTER_SP)))
        survey->at_switch = *trace;
    survey->has_switch = true;
}

static void follow(struct survey *survey, struct trace trace) {
    struct instruction next;
    while (trace.pc >= survey->start && trace.pc < survey->end && survey->steps++ < MOST_STEPS &&
           visit(survey, &trace) && instruction_at(survey->module, trace.pc, &next)) {
        struct place place = survey->place;
        if (place.interrupted ? trace.pc == place.pc
                              : is_call(&next) && trace.pc + next.length == place.pc) {
            survey->arrived = true;
            survey->at_place = trace;
        }
        if (next.operation == OP_JUMP_COMPUTED)
            note_switch(survey, &trace);
        if (ends_flow(&next) && next.operation != OP_JUMP)
            return;
        trace_execute(&trace, &next);
        if (next.operation == OP_BRANCH) {
            array_push(&survey->pending, trace);
            array_last(&survey->pending).pc = next.target;
        }
    }
}

static void follow_all(struct survey *survey, const struct trace *first) {
    follow(survey, *first);
    while (survey->pending.count)
        follow(survey, survey->pending.items[--survey->pending.count]);
}

// Code that no direct jump leads to is taken for the cases of the function's switch.
static void follow_cases(struct survey *survey) {
    struct instruction next;
    for (uint64_t pc = survey->start; pc < survey->end && survey->steps++ < MOST_STEPS &&
                                      instruction_at(survey->module, pc, &next);
         pc += next.length) {
        if (next.operation != OP_PADDING && !id_map_get(&survey->depths, pc)) {
            struct trace trace = survey->at_switch;
            trace.pc = pc;
            follow_all(survey, &trace);
        }
    }
}

static int8_t find_saved(const struct trace *trace, unsigned number) {
    struct value sp = trace->registers[REGISTER_SP];
    for (size_t i = 0; i < trace->store_count; i++) {
        const struct store *store = &trace->stores[i];
        if (value_equal(store->value, value_of(number)) && store->address.base == REGISTER_SP &&
            !(value_is_from(sp, REGISTER_SP) && store->address.offset < sp.offset))
            return saved_slot((int64_t)store->address.offset - WORD_SIZE);
    }
    return value_equal(trace->registers[number], value_of(number)) ? 0 : SAVED_NOWHERE;
}

static struct rule rule_at(const struct trace *trace, bool by_stack_pointer) {
    uint8_t base = keeps_frame_pointer(trace) && !by_stack_pointer ? REGISTER_BP : REGISTER_SP;
    struct value value = trace->registers[base];
    if (!value_is_from(value, REGISTER_SP) || value.offset > 0 ||
        !value_equal(trace_load(trace, value_of(REGISTER_SP)),
                     (struct value){VALUE_LOADED, REGISTER_SP, 0}))
        return no_rule;
    struct rule rule = {RULE_SIMPLE, base, .offset = WORD_SIZE - value.offset,
                        .flags = RULE_INFERRED};
    for (int i = 0; i < PRESERVED_COUNT; i++)
        rule.saved[i] = find_saved(trace, preserved_registers[i]);
    return rule;
}

static struct rule survey_function(struct survey survey, bool with_cases, bool by_stack_pointer) {
    struct trace trace;
    trace_init(&trace, survey.start);
    follow_all(&survey, &trace);
    if (with_cases && survey.has_switch)
        follow_cases(&survey);
    array_deinit(&survey.pending);
    id_map_deinit(&survey.depths);
    return survey.arrived && survey.steps < MOST_STEPS ? rule_at(&survey.at_place, by_stack_pointer)
                                                       : no_rule;
}

struct rule infer_from_entry(struct module *module, struct place place, bool by_stack_pointer) {
    struct survey survey = {.module = module, .place = place};
    return module_function_range(module, place_address(place), &survey.start, &survey.end)
               ? survey_function(survey, true, by_stack_pointer)
               : no_rule;
}

struct rule infer_from_symbol(struct module *module, struct place place) {
    struct survey survey = {.module = module, .place = place};
    return module_symbol_range(module, place_address(place), &survey.start, &survey.end)
               ? survey_function(survey, true, false)
               : no_rule;
}

static bool has_whole_frame(struct rule rule) {
    return rule.kind == RULE_SIMPLE &&
           (rule.base != REGISTER_SP || !(rule.offset % CALL_ALIGNMENT));
}

// A function starts where the flow before it has ended. So do blocks inside one, but from those the
// stack grows by a multiple of the alignment, which leaves no room for a return address.
static struct rule infer_from_likely_entry(struct module *module, struct place place) {
    uint64_t starts[MOST_STARTS], pc = place.pc > SEARCH_DISTANCE ? place.pc - SEARCH_DISTANCE : 0;
    size_t count = 0;
    bool ended = true;
    while (pc <= place_address(place)) {
        struct instruction next;
        if (!instruction_at(module, pc, &next))
            next = (struct instruction){.length = 1, .operation = OP_STOP};
        if (ended && next.operation != OP_PADDING && next.operation != OP_STOP)
            starts[count++ % MOST_STARTS] = pc;
        ended = ends_flow(&next) || is_call(&next) || (ended && next.operation == OP_PADDING);
        pc += next.length;
    }
    for (size_t tried = 0; tried < count && tried < MOST_STARTS; tried++) {
        struct survey survey = {module, place, starts[(count - 1 - tried) % MOST_STARTS],
                                .end = place.pc + SEARCH_DISTANCE};
        struct rule rule = survey_function(survey, false, false);
        if (has_whole_frame(rule))
            return rule;
    }
    return no_rule;
}

// The cold part of a function looks like a function, but is entered with a frame. Its calls give it
// away, since they seem to have a misaligned stack.
static bool is_credible(struct module *module, struct place place, struct rule rule) {
    struct instruction call;
    if (rule.kind == RULE_NONE || has_whole_frame(rule))
        return rule.kind != RULE_NONE;
    if (place.interrupted) {
        const char *name = module_symbol_name(module, place.pc);
        return !name || !strstr(name, ".cold");
    }
    return call_before(module, place.pc, &call) && call.operation == OP_CALL &&
           rule.offset > WORD_SIZE && function_returns(module, call.target);
}

struct rule infer_rule(struct module *module, struct place place) {
    struct rule rule = infer_from_exit(module, place, false);
    if (rule.kind != RULE_NONE)
        return rule;
    rule = infer_from_entry(module, place, false);
    if (is_credible(module, place, rule))
        return rule;
    rule = infer_from_exit(module, place, true);
    uint64_t start, end;
    if (rule.kind != RULE_NONE || module_function_range(module, place_address(place), &start, &end))
        return rule;
    return infer_from_likely_entry(module, place);
}
