#include "capture/self_profile.h"

#include "symbols/naming_sink.h"

// No isolate has this number.
#define NO_ISOLATE UINT32_MAX

// What a profile shares with those of its isolates.
struct shared_clip {
    atomic_uint holders;
    struct clip *clip;
    char *title;
    struct module_set *set;  // Null once the clip is named.
    struct module **modules; // By the clip's ids.
};

static struct self_profile *create_view(struct shared_clip *shared, uint32_t isolate) {
    const struct clip *clip = shared->clip;
    struct self_profile *self = xcalloc(1, sizeof *self);
    shared->holders++;
    self->shared = shared;
    self->title = shared->title;
    self->isolate = isolate;
    self->overwritten = isolate ? clip->overwritten_for_all : clip->overwritten;
    array_each (&clip->overwritten_isolates, number)
        self->overwritten |= *number == isolate;
    return self;
}

struct self_profile *self_profile_create(struct clip *clip, const char *title,
                                         struct module_set *modules) {
    struct shared_clip *shared = xcalloc(1, sizeof *shared);
    shared->clip = clip;
    shared->title = xstrdup(title);
    shared->set = module_set_hold(modules);
    shared->modules = xcalloc(clip->profile->modules.count, sizeof(struct module *));
    for (size_t id = 1; id < modules->modules.count; id++)
        shared->modules[id_map_get(&clip->importer.modules, id)] = modules->modules.items[id];
    return create_view(shared, 0);
}

struct self_profile *self_profile_of_isolate(const struct self_profile *whole, uint32_t isolate) {
    return create_view(whole->shared,
                       !whole->isolate || whole->isolate == isolate ? isolate : NO_ISOLATE);
}

void self_profile_destroy(struct self_profile *self) {
    if (!self)
        return;
    struct shared_clip *shared = self->shared;
    if (!--shared->holders) {
        clip_destroy(shared->clip);
        module_set_release(shared->set);
        free(shared->modules);
        free(shared->title);
        free(shared);
    }
    call_tree_deinit(&self->tree);
    array_deinit(&self->samples);
    profile_destroy(self->stand_in);
    free(self);
}

static void name_locations(struct shared_clip *shared) {
    struct profile *profile = shared->clip->profile;
    struct naming_sink *naming = naming_sink_create(&profile->sink, NULL);
    struct sink *sink = naming_sink_input(naming);
    for (uint32_t id = 1; id < profile->modules.count; id++)
        naming_sink_add_module(naming, id, shared->modules[id]);
    for (uint32_t id = 1; id < profile->locations.count; id++) {
        const struct location *location = &profile->locations.items[id];
        uint32_t function = location_frames(profile, location)->function;
        if (profile->functions.items[function].kind == FUNCTION_UNNAMED)
            sink_emit(
                sink, EVENT_LOCATION,
                .location = {.id = id, .module = location->module, .address = location->address});
    }
    sink_emit(sink, EVENT_END, .end = profile->end);
    naming_sink_destroy(naming);
    module_set_release(shared->set);
    shared->set = NULL;
}

static uint32_t find_isolate(const struct profile *profile, uint32_t number) {
    array_each (&profile->sites, site)
        if (site->kind == SITE_ISOLATE && site->line == number)
            return site->id;
    return 0;
}

static struct profile *create_empty(const struct profile *like) {
    struct profile *empty = profile_create();
    sink_emit(&empty->sink, EVENT_START, .start = like->start);
    sink_emit(&empty->sink, EVENT_END, .end = like->end);
    return empty;
}

static struct self_export pick(const struct self_profile *self, enum tally_layout layout) {
    const struct clip *clip = self->shared->clip;
    struct profile *stand_in = NULL;
    if (self->isolate && !find_isolate(clip->profile, self->isolate))
        stand_in = create_empty(clip->profile);
    else if (clip->tree_only)
        stand_in = tally_lay_out(&clip->tallies, clip->profile, layout);
    const struct profile *profile = stand_in ? stand_in : clip->profile;
    return (struct self_export){profile, self->isolate ? find_isolate(profile, self->isolate) : 0,
                                stand_in};
}

struct self_export self_profile_for_export(const struct self_profile *self) {
    return pick(self, SAMPLE_PER_HIT);
}

static int compare_times(const void *left, const void *right) {
    const struct sample *a = *(const struct sample *const *)left;
    const struct sample *b = *(const struct sample *const *)right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a > b) - (a < b);
}

void self_profile_look(struct self_profile *self) {
    if (self->looked_at)
        return;
    if (self->shared->set)
        name_locations(self->shared);
    struct self_export picked = pick(self, SAMPLE_PER_TALLY);
    self->profile = picked.profile;
    self->stand_in = picked.stand_in;
    struct filter filter = {.isolate_site = picked.isolate_site};
    struct selection selection;
    struct error never;
    selection_init(&selection, self->profile, &filter, &never);
    call_tree_init(&self->tree, &selection);
    if (self->shared->clip->tree_only) {
        tally_count_hits(&self->shared->clip->tallies, &selection, &self->tree);
    } else {
        array_each (&self->profile->samples, sample)
            if (selection_has(&selection, sample))
                array_push(&self->samples, sample);
        array_sort(&self->samples, compare_times);
    }
    selection_deinit(&selection);
    self->looked_at = true;
}
