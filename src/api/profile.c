// Walking a finished profile.
#include <inttypes.h>

#include "api/session.h"

struct narrowing {
    const struct self_profile *whole;
    hwk_isolate isolate;
    struct self_profile *part;
};

static hwk_status narrow(void *context) {
    struct narrowing *call = context;
    if (!call->whole)
        return api_fail(HWK_ERROR_ARGUMENT, "the profile is null");
    // Another copy of the library may have made it.
    if (!api_made_isolate(call->isolate) && !self_profile_has_isolate(call->whole, call->isolate))
        return api_fail(HWK_ERROR_ARGUMENT, "there is no isolate %" PRIu32, call->isolate);
    if (call->whole->isolate && call->whole->isolate != call->isolate)
        return api_fail(HWK_ERROR_ARGUMENT, "the profile holds only isolate %" PRIu32,
                        call->whole->isolate);
    call->part = self_profile_of_isolate(call->whole, call->isolate);
    return HWK_OK;
}

hwk_profile *hwk_profile_of_isolate(hwk_profile *profile, hwk_isolate isolate) {
    struct narrowing call = {profile_inside(profile), isolate, NULL};
    api_try(narrow, &call);
    return (hwk_profile *)call.part;
}

static hwk_status destroy(void *self) {
    self_profile_destroy(self);
    return HWK_OK;
}

void hwk_profile_delete(hwk_profile *profile) {
    api_try(destroy, profile_inside(profile));
}

static bool is_in_range(const char *noun, size_t index, size_t count) {
    if (index >= count)
        api_fail(HWK_ERROR_ARGUMENT, "there is no %s %zu; their count is %zu", noun, index, count);
    return index < count;
}

hwk_status hwk_profile_get_info(hwk_profile *profile, hwk_profile_info *info) {
    hwk_status status = api_look(profile);
    if (status != HWK_OK)
        return status;
    const struct self_profile *self = profile_inside(profile);
    hwk_profile_info ours = {.title = self->title,
                             .engine = self->profile->start.engine,
                             .start_ns = self->profile->start.time_ns,
                             .end_ns = self->profile->end.time_ns,
                             .cpu_ns = self->tree.nodes.items[0].total_ns,
                             .node_count = self->tree.nodes.count,
                             .sample_count = self->samples.count,
                             .lost_samples = self->profile->lost_samples,
                             .overwritten = self->overwritten};
    return api_write_struct(info, &ours, sizeof ours, "hwk_profile_info");
}

hwk_status hwk_profile_get_node(hwk_profile *profile, size_t index, hwk_node *node) {
    hwk_status status = api_look(profile);
    if (status != HWK_OK)
        return status;
    const struct self_profile *self = profile_inside(profile);
    if (!is_in_range("node", index, self->tree.nodes.count))
        return HWK_ERROR_ARGUMENT;
    const struct call_node *found = &self->tree.nodes.items[index];
    const struct function *function = call_node_function(&self->tree, (uint32_t)index);
    const char *module = self->profile->modules.items[function->module].path;
    hwk_node ours = {.function = function->name,
                     .url = *function->file ? function->file : module,
                     .deopt_reason = function->deopt_reason,
                     .script_id = function->script_id,
                     .line = function->line,
                     .column = function->column,
                     .parent = found->parent,
                     .first_child = found->first_child,
                     .next_sibling = found->next_sibling,
                     .hit_count = found->hits,
                     .self_ns = found->self_ns,
                     .total_ns = found->total_ns,
                     .line_count = found->line_count};
    return api_write_struct(node, &ours, sizeof ours, "hwk_node");
}

hwk_status hwk_profile_get_line_ticks(hwk_profile *profile, size_t node, size_t index,
                                      hwk_line_ticks *ticks) {
    hwk_status status = api_look(profile);
    if (status != HWK_OK)
        return status;
    const struct self_profile *self = profile_inside(profile);
    if (!is_in_range("node", node, self->tree.nodes.count) ||
        !is_in_range("line entry", index, self->tree.nodes.items[node].line_count))
        return HWK_ERROR_ARGUMENT;
    const struct line_ticks *found =
        &self->tree.lines.items[self->tree.nodes.items[node].first_line + index];
    hwk_line_ticks ours = {.file = found->file, .line = found->line, .hit_count = found->hits};
    return api_write_struct(ticks, &ours, sizeof ours, "hwk_line_ticks");
}

hwk_status hwk_profile_get_sample(hwk_profile *profile, size_t index, hwk_sample *sample) {
    hwk_status status = api_look(profile);
    if (status != HWK_OK)
        return status;
    const struct self_profile *self = profile_inside(profile);
    if (!is_in_range("sample", index, self->samples.count))
        return HWK_ERROR_ARGUMENT;
    const struct sample *found = self->samples.items[index];
    const struct event_site *sites = self->profile->sites.items;
    struct context context = sample_context(self->profile, found);
    hwk_sample ours = {.time_ns = found->time_ns,
                       .weight_ns = found->weight_ns,
                       .node = self->tree.node_of_stack[found->stack],
                       .tid = self->profile->threads.items[found->thread].tid,
                       .isolate_name = isolate_name(self->profile, found->thread, context.isolate),
                       .vm_tag = sites[context.vm_tag].name,
                       .user_tag = sites[context.user_tag].name,
                       .isolate = sites[context.isolate].line};
    return api_write_struct(sample, &ours, sizeof ours, "hwk_sample");
}
