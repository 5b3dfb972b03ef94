// How far one row of a comparison may move by chance. docs/diff.md explains the model.
#pragma once

#include "report/diff_tree.h"

// One row in one run.
struct series {
    double amount, variance;
    double slices[DIFF_SLICES];
};

// What holds for all rows of a tree.
struct noise {
    const struct diff_tree *tree;
    // By run: the rows that moved together. The speed of the machine is read from them.
    struct series *steady;
    double grain[DIFF_SIDES]; // The variance for each unit of amount.
    // Evidence of how much rows scatter beyond their own noise: a weighted sum, and its weights.
    double scatter_sum, scatter_weight;
    double scatter; // The variance that those weights assume.
};

struct estimate {
    double amounts[DIFF_SIDES];
    double expected, change;
    double deviation, freedom; // Of the change. The second may be infinite.
    double own_variance;       // Relative, and without the scatter.
    bool has_reference;        // Enough else ran to tell the speed of the machine.
    // The row stayed as it was while the rest moved, as a sleep does on a slower machine.
    bool stood_still;
};

// `rows` holds a series for each run, for each of `count` rows. Row 0 has all the small ones, and
// is always steady. Fills `steady` by row.
void noise_init(struct noise *noise, const struct diff_tree *tree, const struct series *rows,
                size_t count, bool *steady);
void noise_deinit(struct noise *noise);

// `part` is what the row has of noise->steady, or null for nothing. It is `row` itself just for the
// steady rows of noise_init.
struct estimate noise_estimate(const struct noise *noise, const struct series *row,
                               const struct series *part);

// The chance of a change at least this large in one direction, if there is none.
double estimate_tail(const struct estimate *estimate);

double side_mean(const struct diff_tree *tree, const struct series *row, enum diff_side side);
