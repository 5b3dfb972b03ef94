// Rules worked out from machine code, for where the tables have none or cannot be applied. Each
// function does a bounded amount of work, and gives RULE_NONE rather than a guess.
#pragma once

#include "symbols/module.h"
#include "unwind/rule.h"

// The best that the others can tell.
struct rule infer_rule(struct module *module, struct place place);

// Follows the code from the place to a return. `through_pointers` takes a computed jump that comes
// after an epilogue for a tail call.
struct rule infer_from_exit(struct module *module, struct place place, bool through_pointers);

// Follows the code from the start of its function to the place. `by_stack_pointer` asks for a rule
// that needs no other register.
struct rule infer_from_entry(struct module *module, struct place place, bool by_stack_pointer);

// The same from the start of its symbol, whatever the unwind tables say.
struct rule infer_from_symbol(struct module *module, struct place place);

// Whether the function at this address has a way to return.
bool function_returns(struct module *module, uint64_t start);

// The value for a rule's `saved`, from a distance to the frame address in bytes.
static inline int8_t saved_slot(int64_t distance) {
    bool fits = distance < 0 && distance % WORD_SIZE == 0 && distance / WORD_SIZE > SAVED_NOWHERE;
    return (int8_t)(fits ? distance / WORD_SIZE : SAVED_NOWHERE);
}
