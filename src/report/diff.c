#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "report/diff_tree.h"

// The chance that two sets of identical runs raise any alarm, and how the subjects divide it.
static const double FALSE_ALARMS = 0.01;
static const double subject_weights[SUBJECTS] = {8, 1, 1};

static const char *const subject_names[SUBJECTS] = {"functions", "zones", "allocations"};

void diff_deinit(struct diff *diff) {
    struct diff_data *data = diff->data;
    if (data) {
        for (size_t subject = 0; subject < SUBJECTS; subject++)
            diff_tree_deinit(&data->trees[subject]);
        for (size_t side = 0; side < DIFF_SIDES; side++)
            array_deinit(&data->paths[side]);
        array_deinit(&data->notes);
        intern_table_deinit(&data->strings);
        free(data);
    }
    array_deinit(&diff->rows);
    *diff = (struct diff){0};
}

PRINTF_LIKE(2) static const char *add_note(struct diff_data *data, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    const char *note = intern_copy(&data->strings, text);
    array_each (&data->notes, earlier)
        if (*earlier == note)
            return note;
    array_push(&data->notes, note);
    return note;
}

static enum diff_subject subject_of(enum metric metric) {
    if (!metric_is_derived(metric))
        return SUBJECT_FUNCTIONS;
    return metric == METRIC_ZONES ? SUBJECT_ZONES : SUBJECT_ALLOCATIONS;
}

static bool has_subject(const struct profile *profile, enum diff_subject subject) {
    if (subject == SUBJECT_FUNCTIONS)
        return profile->samples.count;
    if (subject == SUBJECT_ALLOCATIONS)
        return profile_watched_allocations(profile);
    return profile_has_zones(profile);
}

// Why a profile's amounts have no known uncertainty, or null.
static const char *flaw_of(const struct profile *profile, enum diff_subject subject) {
    if (subject == SUBJECT_FUNCTIONS
            ? profile->lacks.sample_count
            : subject == SUBJECT_ALLOCATIONS && profile->lacks.heap_instants)
        return "holds sums without the number of samples, so its noise is unknown";
    if (subject == SUBJECT_ZONES && profile->mark_loss.zones)
        return "lost some zones";
    if (subject == SUBJECT_ALLOCATIONS && profile->mark_loss.allocations)
        return "lost some allocations";
    return NULL;
}

static bool add_subject(struct diff_data *data, enum diff_side side,
                        const struct selection *selection, enum metric metric, const char *path,
                        struct error *error) {
    const struct profile *profile = selection_recorded(selection)->profile;
    enum diff_subject subject = subject_of(metric);
    struct diff_tree *tree = &data->trees[subject];
    if (!has_subject(profile, subject))
        return true;
    const char *noun = profile_noun(profile, metric);
    if (tree->noun && strcmp(noun, tree->noun) != 0)
        return error_set(error,
                         "%s holds %s, which cannot be compared with the %s of the files "
                         "before it",
                         path, noun, tree->noun);
    tree->subject = subject;
    tree->noun = noun;
    tree->unit = profile_unit(profile, metric);
    const char *flaw = flaw_of(profile, subject);
    if (flaw && !tree->obstacle)
        tree->obstacle = add_note(data, "No change in %s can be called: %s %s.",
                                  subject_names[subject], path, flaw);
    diff_tree_add(tree, side, selection, metric);
    return true;
}

bool diff_add(struct diff *diff, enum diff_side side, const struct selection *selection,
              const char *path, struct error *error) {
    const struct profile *profile = selection_recorded(selection)->profile;
    enum diff_subject subject = subject_of(selection->metric);
    if (!diff->data) {
        diff->data = xcalloc(1, sizeof *diff->data);
        diff->data->subject = subject;
        diff->data->engine = intern_copy(&diff->data->strings, profile->start.engine);
    }
    struct diff_data *data = diff->data;
    if (subject != data->subject)
        return error_set(error, "%s holds %s, which cannot be compared with %s", path,
                         subject_names[subject], subject_names[data->subject]);
    array_push(&data->paths[side], intern_copy(&data->strings, path));
    if (strcmp(profile->start.engine, data->engine) != 0)
        add_note(data,
                 "The samples come from both %s and %s, which may charge the same time to "
                 "different functions.",
                 data->engine, profile->start.engine);
    if (!add_subject(data, side, selection, selection->metric, path, error))
        return false;
    return subject != SUBJECT_FUNCTIONS ||
           (add_subject(data, side, selection, METRIC_ZONES, path, error) &&
            add_subject(data, side, selection, METRIC_ALLOC_BYTES, path, error));
}

static void pool_unnamed(struct diff_data *data, struct diff_tree *tree) {
    array_each (&tree->names, name) {
        if (!name->pool || !tree->names.items[name->pool].rebuilt)
            continue;
        name->row = name->pool;
        add_note(data, "Code without names cannot be matched between builds, so all of it in one "
                       "module is one row.");
    }
}

static bool is_empty(const struct diff_tree *tree, enum diff_side side) {
    array_each (&tree->runs, run)
        if (run->side == side && run->tallies.count)
            return false;
    return true;
}

static void note_gaps(struct diff_data *data, enum diff_subject subject) {
    static const char *const lacking[SUBJECTS] = {"samples", "zones", "allocations"};
    struct diff_tree *tree = &data->trees[subject];
    size_t files = data->paths[0].count + data->paths[1].count;
    if (!tree->runs.count && subject != data->subject)
        return;
    if (!diff_tree_is_compared(tree) ||
        (subject == SUBJECT_FUNCTIONS && (is_empty(tree, 0) || is_empty(tree, 1))))
        tree->obstacle = add_note(data, "No change in %s can be called: there are no %s %s.",
                                  subject_names[subject], lacking[subject],
                                  !is_empty(tree, DIFF_BEFORE) ? "after"
                                  : is_empty(tree, DIFF_AFTER) ? "to compare"
                                                               : "before");
    else if (tree->runs.count < files)
        add_note(data, "Only %zu of the %zu runs have %s.", tree->runs.count, files,
                 lacking[subject]);
}

static int compare_rows(const void *left, const void *right) {
    static const int ranks[] = {[DIFF_REGRESSION] = 0,
                                [DIFF_IMPROVEMENT] = 1,
                                [DIFF_MOVED] = 2,
                                [DIFF_UNCHANGED] = 3,
                                [DIFF_UNKNOWN] = 3};
    const struct diff_row *a = left, *b = right;
    if (ranks[a->verdict] != ranks[b->verdict])
        return ranks[a->verdict] - ranks[b->verdict];
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (fabs(a->change) != fabs(b->change))
        return fabs(a->change) > fabs(b->change) ? -1 : 1;
    return strcmp(a->name, b->name);
}

void diff_compare(struct diff *diff, double threshold) {
    struct diff_data *data = diff->data;
    data->threshold = threshold;
    double weights = 0;
    for (enum diff_subject subject = 0; subject < SUBJECTS; subject++) {
        note_gaps(data, subject);
        data->trees[subject].factor = NAN;
        if (diff_tree_is_compared(&data->trees[subject]))
            weights += subject_weights[subject];
    }
    for (size_t subject = 0; subject < SUBJECTS; subject++) {
        struct diff_tree *tree = &data->trees[subject];
        if (!diff_tree_is_compared(tree))
            continue;
        pool_unnamed(data, tree);
        diff_judge(diff, tree, FALSE_ALARMS * subject_weights[subject] / weights);
    }
    diff->obstacle = data->trees[data->subject].obstacle;
    array_sort(&diff->rows, compare_rows);
    array_each (&diff->rows, row) {
        diff->regressions += row->verdict == DIFF_REGRESSION;
        diff->improvements += row->verdict == DIFF_IMPROVEMENT;
    }
}
