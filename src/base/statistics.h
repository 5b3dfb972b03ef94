// Upper tails of distributions: the chance of a value at least this large. They stay accurate far
// out, where one minus the lower tail would be 0.
#pragma once

double normal_tail(double z);
// The degrees of freedom need not be whole.
double student_tail(double t, double freedom);
// Of `hits` or more in `trials`. Neither need be whole.
double binomial_tail(double hits, double trials, double chance);

// The value with this tail, which must be above 0 and at most a half.
double normal_bound(double tail);
double student_bound(double tail, double freedom);
