#include "base/statistics.h"

#include <math.h>

enum { MOST_TERMS = 100000 };

static double log_gamma(double x) {
    int sign;
    return lgamma_r(x, &sign);
}

static double away_from_zero(double x) {
    return fabs(x) < 1e-300 ? 1e-300 : x;
}

// The incomplete beta function as a continued fraction (DLMF 8.17.22), by Lentz's method. It
// converges quickly for x below the mean.
static double beta_fraction(double x, double a, double b) {
    double value = 1, upper = 1, lower = 0;
    for (int i = 1; i < MOST_TERMS; i++) {
        double m = floor(i / 2.0);
        double term = (i % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + i - 1) * (a + i));
        upper = away_from_zero(1 + term / upper);
        lower = 1 / away_from_zero(1 + term * lower);
        value *= upper * lower;
        if (fabs(upper * lower - 1) < 1e-13)
            break;
    }
    return exp(a * log(x) + b * log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b)) /
           (a * value);
}

static double incomplete_beta(double x, double a, double b) {
    if (x <= 0 || x >= 1)
        return x >= 1;
    return x < (a + 1) / (a + b + 2) ? beta_fraction(x, a, b) : 1 - beta_fraction(1 - x, b, a);
}

double normal_tail(double z) {
    return erfc(z / M_SQRT2) / 2;
}

double student_tail(double t, double freedom) {
    if (freedom > 1e7)
        return normal_tail(t);
    double tail = incomplete_beta(freedom / (freedom + t * t), freedom / 2, 0.5) / 2;
    return t < 0 ? 1 - tail : tail;
}

double binomial_tail(double hits, double trials, double chance) {
    if (hits <= 0 || hits > trials)
        return hits <= 0;
    return incomplete_beta(chance, hits, trials - hits + 1);
}

double normal_bound(double tail) {
    return student_bound(tail, INFINITY);
}

double student_bound(double tail, double freedom) {
    double low = 0, high = 1;
    while (high < 1e150 && student_tail(high, freedom) > tail)
        high *= 2;
    for (int i = 0; i < 48; i++) {
        double middle = (low + high) / 2;
        *(student_tail(middle, freedom) > tail ? &low : &high) = middle;
    }
    return high;
}
