#include "base/parse.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

bool parse_integer(const char *option, const char *text, int64_t least, int64_t most,
                   int64_t *value, struct error *error) {
    char *end;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (end == text || *end || errno || parsed < least || parsed > most)
        return error_set(error, "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                         option, least, most, text);
    *value = parsed;
    return true;
}

// Reads a plain decimal and returns what follows it, or null. strtod alone would take "nan".
static const char *read_decimal(const char *text, double *value) {
    char *end;
    *value = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

bool parse_duration(const char *option, const char *text, int64_t *ns, struct error *error) {
    static const struct {
        const char *suffix;
        int64_t ns;
    } units[] = {{"", NS_PER_S},        {"ns", 1},       {"us", NS_PER_US},
                 {"ms", NS_PER_MS},     {"s", NS_PER_S}, {"m", 60 * NS_PER_S},
                 {"h", 3600 * NS_PER_S}};
    static const double longest_ns = 1e18; // Leaves room to add it to an instant.
    double value;
    const char *suffix = read_decimal(text, &value);
    for (size_t i = 0; suffix && i < COUNT_OF(units); i++) {
        if (strcmp(suffix, units[i].suffix) != 0)
            continue;
        value *= (double)units[i].ns;
        if (value > longest_ns)
            return error_set(error, "%s is too long: '%s'", option, text);
        *ns = (int64_t)(value + 0.5);
        return true;
    }
    return error_set(error, "%s takes a time such as 2.5 (seconds), 300ms or 5m, not '%s'", option,
                     text);
}

bool parse_percent(const char *option, const char *text, double *percent, struct error *error) {
    const char *rest = read_decimal(text, percent);
    if (!rest || (*rest && strcmp(rest, "%") != 0) || *percent > 100)
        return error_set(error, "%s takes a percentage from 0 to 100, not '%s'", option, text);
    return true;
}

bool parse_choice(const char *option, const char *text, const char *const *choices, int *index,
                  struct error *error) {
    char list[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            *index = i;
            return true;
        }
        const char *separator = choices[i + 1] ? ", " : " or ";
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? separator : "",
                 choices[i]);
    }
    return error_set(error, "%s takes %s, not '%s'", option, list, text);
}
