#include "unwind/unwind.h"

#include "unwind/scan.h"

// False if a rule was trusted and led astray.
static bool walk_stack(struct walk walk, bool trusting, frame_list *frames, enum unwind_end *end) {
    *end = UNWIND_COPY_ENDED;
    for (frames->count = 0; frames->count < UNWIND_MAX_FRAMES;) {
        struct rule rule;
        if (!walk_locate(&walk, &rule)) {
            *end = UNWIND_NO_RULE;
            return false;
        }
        struct place place = walk_place(&walk);
        uint64_t address = rule.flags & RULE_ENTERED ? place.pc : place_address(place);
        bool is_known = walk.region.module || walk.region.is_function;
        array_push(frames, (struct unwound_frame){is_known ? address : 0, walk.region.module});

        if (trusting && rule.kind == RULE_SIMPLE && !rule.flags &&
            walk_apply(&walk, &rule) == STEP_DONE)
            continue;
        enum step step = walk_step_with_care(&walk, &rule);
        if (step == STEP_DONE || (step == STEP_FAILED && scan_for_caller(&walk, &rule)))
            continue;
        if (step == STEP_ROOT || step == STEP_NULL)
            *end = UNWIND_ROOT;
        else if (step == STEP_FAILED)
            *end = walk.region.rules ? UNWIND_NO_RULE : UNWIND_UNKNOWN_CODE;
        break;
    }
    return true;
}

enum unwind_end unwind(const struct registers *registers, const struct stack_memory *memory,
                       struct code_map *map, frame_list *frames) {
    struct walk walk = {*registers, true, .memory = memory, .map = map};
    enum unwind_end end;
    if (!walk_stack(walk, true, frames, &end))
        walk_stack(walk, false, frames, &end);
    return end;
}
