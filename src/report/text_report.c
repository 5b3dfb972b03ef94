#include <inttypes.h>

#include "base/text.h"
#include "report/overview.h"
#include "report/text_views.h"

enum { FUNCTIONS_PER_GROUP = 3 };

static bool narrows(const struct filter *filter) {
    return filter->process || filter->thread || filter->focus || filter->from_ns || filter->has_to;
}

static void print_selection(const struct page *page, const struct report *report,
                            const struct digest *whole) {
    struct scale scale = scale_of(whole, report->measure);
    int64_t ns = times_measure(report->selected.all, report->measure);
    AUTO_FREE char *text =
        xasprintf("%s, %s of all %s; shares in tables are of this", format_duration(ns).text,
                  format_share(ns, scale.whole_ns).text, measure_name(report->measure));
    print_header_line(page, "Selected", text);
}

static void print_left_out(const struct page *page, size_t count) {
    if (count)
        fprintf(page->stream, "  %s more; --limit 0 shows all.\n", format_count(count).text);
}

static void print_flat_view(const struct page *page, const struct report *report) {
    if (print_top_functions(page, &report->selected, &report->labels, report->measure,
                            report->options->ranking, report->options->limit))
        fputs("  More follow; --limit 0 shows all.\n", page->stream);
}

void print_function_heading(const struct page *page, const struct report *report) {
    const struct function *function = &report->profile->functions.items[report->function];
    const struct cost *cost = &report->selected.functions.items[report->function];
    const char *module = report->profile->modules.items[function->module].path;
    page_title(page, "%s", function_label(&report->labels, report->function));
    if (*module)
        print_header_line(page, "Module", module);
    if (*function->file) {
        AUTO_FREE char *place = function->line
                                    ? xasprintf("%s:%" PRIu32, function->file, function->line)
                                    : xstrdup(function->file);
        print_header_line(page, "Defined", place);
    }
    int64_t whole_ns = times_measure(report->selected.all, report->measure);
    int64_t self_ns = times_measure(cost->self, report->measure);
    int64_t total_ns = times_measure(cost->total, report->measure);
    AUTO_FREE char *time =
        xasprintf("%s self (%s), %s total (%s)", format_duration(self_ns).text,
                  format_share(self_ns, whole_ns).text, format_duration(total_ns).text,
                  format_share(total_ns, whole_ns).text);
    print_header_line(page, "Time", time);
}

static void print_calls(const struct page *page, const struct report *report, const char *title,
                        function_costs *list) {
    struct scale scale = scale_of(&report->selected, report->measure);
    rank_functions(list, report->profile, report->measure, RANK_BY_TOTAL);
    if (list->count && times_measure(list->items[0].cost.total, report->measure)) {
        page_title(page, "%s", title);
        print_left_out(
            page, print_function_table(page, &report->labels, scale, list, report->options->limit));
    }
    array_deinit(list);
}

static void print_calls_view(const struct page *page, const struct report *report) {
    function_costs callers;
    function_costs callees;
    list_calls(&report->selected, report->function, &callers, &callees);
    print_function_heading(page, report);
    print_calls(page, report, "Callers: its time when called from each", &callers);
    print_calls(page, report, "Callees: their time when called from it", &callees);
}

static char *describe_group(const struct profile *profile, enum grouping grouping,
                            const struct group *group) {
    if (grouping == GROUP_BY_PROCESS) {
        const struct event_process *process = &profile->processes.items[group->id];
        if (!process->pid)
            return xstrdup(*process->name ? process->name : "(no one process)");
        return xasprintf("%s (pid %" PRId32 ", %" PRIu32 " thread%s)", process->name, process->pid,
                         group->threads, plural(group->threads));
    }
    const struct event_thread *thread = &profile->threads.items[group->id];
    const struct event_process *process = &profile->processes.items[thread->process];
    if (thread->tid)
        return xasprintf("%s (tid %" PRId32 ", pid %" PRId32 ")", thread->name, thread->tid,
                         process->pid);
    if (process->pid)
        return xasprintf("%s (pid %" PRId32 ", no one thread)", process->name, process->pid);
    return xstrdup(*thread->name ? thread->name : "(no one thread)");
}

static void print_group_row(const struct page *page, struct scale scale, bool waits,
                            struct times times, const char *name, enum style style) {
    size_t used = time_cell(page, scale, times);
    if (waits)
        used += waiting_cell(page, (struct scale){.measure = MEASURE_WALL}, times);
    fputs(style == STYLE_BOLD ? "  " : "    ", page->stream);
    page_style(page, style);
    page_name(page, name, used + 4);
    page_style(page, STYLE_PLAIN);
    fputc('\n', page->stream);
}

static void print_groups_view(const struct page *page, const struct report *report,
                              enum grouping grouping) {
    struct scale scale = scale_of(&report->selected, report->measure);
    struct groups groups;
    groups_init(&groups, &report->selected, grouping, report->measure);
    groups_add_functions(&groups, report->selection);
    size_t limit = report->options->limit;
    size_t shown = limit && limit < groups.list.count ? limit : groups.list.count;
    bool waits = report->selected.all.wait_ns > 0;

    fputc('\n', page->stream);
    page_style(page, STYLE_DIM);
    time_heading(page, report->measure == MEASURE_WALL ? "Wall" : "CPU");
    if (waits)
        waiting_heading(page, (struct scale){.measure = MEASURE_WALL});
    fprintf(page->stream, "  %s, and its top functions by self time",
            grouping == GROUP_BY_THREAD ? "Thread" : "Process");
    page_style(page, STYLE_PLAIN);
    fputc('\n', page->stream);
    for (size_t i = 0; i < shown; i++) {
        const struct group *group = &groups.list.items[i];
        AUTO_FREE char *name = describe_group(report->profile, grouping, group);
        print_group_row(page, scale, waits, group->times, name, STYLE_BOLD);
        for (size_t rank = 0; rank < group->functions.count && rank < FUNCTIONS_PER_GROUP; rank++) {
            const struct function_cost *entry = &group->functions.items[rank];
            if (times_measure(entry->cost.self, report->measure))
                print_group_row(page, scale, waits, entry->cost.self,
                                function_label(&report->labels, entry->function), STYLE_PLAIN);
        }
    }
    print_left_out(page, groups.list.count - shown);
    groups_deinit(&groups);
}

static void print_view(const struct page *page, const struct report *report) {
    switch (report->options->view) {
    case VIEW_FLAT:
        print_flat_view(page, report);
        break;
    case VIEW_TOP_DOWN:
    case VIEW_BOTTOM_UP:
        print_tree_view(page, report);
        break;
    case VIEW_CALLS:
        print_calls_view(page, report);
        break;
    case VIEW_SOURCE:
        print_source_view(page, report);
        break;
    case VIEW_THREADS:
        print_groups_view(page, report, GROUP_BY_THREAD);
        break;
    case VIEW_PROCESSES:
        print_groups_view(page, report, GROUP_BY_PROCESS);
        break;
    }
}

void report_print_text(const struct report *report, FILE *stream) {
    struct page page = page_for(stream);
    bool narrowed = narrows(report->filter);
    struct digest unfiltered = {0};
    if (narrowed)
        digest_init_whole(&unfiltered, report->profile);
    const struct digest *whole = narrowed ? &unfiltered : &report->selected;

    print_header(&page, whole);
    if (narrowed)
        print_selection(&page, report, whole);
    if (times_any(report->selected.all))
        print_view(&page, report);
    else if (narrowed)
        fputs("\nNo sample passes the filters.\n", stream);
    print_caveats(&page, whole);
    digest_deinit(&unfiltered);
}
