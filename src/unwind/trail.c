#include "unwind/trail.h"

#include "unwind/walk.h"

void trail_deinit(struct trail *trail) {
    array_deinit(&trail->steps);
    array_deinit(&trail->fresh);
}

static void note_registers(struct trail_step *step, const struct registers *registers) {
    step->sp = registers->values[REGISTER_SP];
    step->pc = registers->values[REGISTER_PC];
    step->known = registers->known;
    for (int i = 0; i < PRESERVED_COUNT; i++)
        step->preserved[i] = registers->values[preserved_registers[i]];
}

// Drops the old steps that the walk has passed.
static bool joins(struct trail *trail, const struct trail_step *step) {
    while (trail->steps.count && array_last(&trail->steps).sp < step->sp)
        trail->steps.count--;
    const struct trail_step *old = trail->steps.count ? &array_last(&trail->steps) : NULL;
    return old && old->sp == step->sp && old->pc == step->pc && old->known == step->known &&
           memcmp(old->preserved, step->preserved, sizeof step->preserved) == 0;
}

// Leaves in `steps` those that still hold.
static bool walk_to_trail(struct trail *trail, struct walk *walk, uint64_t unchanged_from) {
    for (trail->fresh.count = 0; trail->fresh.count < UNWIND_MAX_FRAMES;) {
        array_reserve(&trail->fresh, trail->fresh.count + 1);
        struct trail_step *step = &trail->fresh.items[trail->fresh.count];
        note_registers(step, &walk->registers);
        if (step->sp >= unchanged_from && !walk->interrupted && joins(trail, step))
            return true;

        struct rule rule;
        if (!walk_locate(walk, &rule) || !walk->region.rules)
            return false;
        struct place place = walk_place(walk);
        step->frame = (struct unwound_frame){
            rule.flags & RULE_ENTERED ? place.pc : place_address(place), walk->region.module};
        trail->fresh.count++;

        enum step result =
            rule.kind == RULE_SIMPLE && !rule.flags ? walk_apply(walk, &rule) : STEP_FAILED;
        if (result != STEP_DONE)
            result = walk_step_with_care(walk, &rule);
        if (result == STEP_FAILED || (result == STEP_DONE && walk->interrupted))
            return false;
        if (result != STEP_DONE) {
            trail->end = result == STEP_NO_MEMORY ? UNWIND_COPY_ENDED : UNWIND_ROOT;
            trail->steps.count = 0;
            return true;
        }
    }
    return false;
}

bool trail_follow(struct trail *trail, const struct registers *registers,
                  const struct stack_memory *memory, struct code_map *map,
                  uint64_t unchanged_from) {
    struct walk walk = {*registers, true, .memory = memory, .map = map};
    if (!walk_to_trail(trail, &walk, unchanged_from)) {
        trail->steps.count = trail->kept = 0;
        return false;
    }
    trail->kept = trail->steps.count;
    while (trail->fresh.count)
        array_push(&trail->steps, trail->fresh.items[--trail->fresh.count]);
    return true;
}
