#include "unwind/runtimes.h"

#include "base/text.h"
#include "unwind/inference.h"

static bool name_starts_with(const char *text, const char *prefix) {
    return text && starts_with(text, prefix);
}

bool go_rule(struct module *module, struct place place, struct rule *rule) {
    struct go_frame frame;
    if (!module_go_frame(module, place_address(place), &frame))
        return false;
    // These call the vDSO on the system stack, and keep their own stack pointer in a register.
    if (name_starts_with(frame.name, "runtime.nanotime1") ||
        name_starts_with(frame.name, "runtime.walltime") ||
        name_starts_with(frame.name, "runtime.vgetrandom1") ||
        strcmp(frame.name, "time.now") == 0) {
        *rule = infer_from_exit(module, place, false);
        return true;
    }
    if (frame.switches_stack ||
        (frame.outermost && !name_starts_with(frame.name, "runtime.sigtramp"))) {
        *rule = (struct rule){.kind = RULE_ROOT};
        return true;
    }
    *rule = (struct rule){RULE_SIMPLE, REGISTER_SP, .offset = frame.size + WORD_SIZE};
    memset(rule->saved, SAVED_NOWHERE, sizeof rule->saved);
    // A signal handler makes it look as if the interrupted code had called these.
    if (strcmp(frame.name, "runtime.asyncPreempt") == 0 ||
        name_starts_with(frame.name, "runtime.sigpanic"))
        rule->flags = RULE_INTERRUPTS;
    return true;
}

bool v8_rule(struct module *module, struct place place, bool has_rule, struct rule *rule) {
    // Some builds have one rule for all the builtins. Looking no further spares reading symbols.
    enum { SMALLEST_BLOB = 256 << 10 };
    uint64_t address = place_address(place), start, end;
    if (has_rule &&
        (!module_function_range(module, address, &start, &end) || end - start < SMALLEST_BLOB))
        return false;
    if (!name_starts_with(module_symbol_name(module, address), "Builtins_"))
        return false;
    // A builtin has a frame whenever it calls, except that the interpreter's handlers borrow one.
    *rule = place.interrupted ? infer_from_symbol(module, place) : frame_pointer_rule;
    if (rule->kind == RULE_NONE)
        *rule = infer_from_exit(module, place, true);
    return true;
}
