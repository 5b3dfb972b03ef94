#include "cli/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

bool is_near_miss(const char *typed, const char *word) {
    size_t typed_length = strlen(typed);
    size_t word_length = strlen(word);
    size_t shorter = typed_length < word_length ? typed_length : word_length;
    size_t head = 0;
    while (head < shorter && typed[head] == word[head])
        head++;
    size_t tail = 0;
    while (head + tail < shorter && typed[typed_length - 1 - tail] == word[word_length - 1 - tail])
        tail++;
    // One is the start of the other, or they differ in two neighbouring letters at most.
    size_t same = head + tail;
    return (head == shorter && head >= 3) ||
           (same >= 2 && typed_length - same <= 2 && word_length - same <= 2);
}

static void describe_unknown(const char *argument, const struct option *options,
                             struct error *error) {
    AUTO_FREE char *name = xstrdup(argument + strspn(argument, "-"));
    name[strcspn(name, "=")] = '\0';
    for (; options->name; options++) {
        if (is_near_miss(name, options->name)) {
            error_set(error, "unknown option '--%s'; did you mean --%s?", name, options->name);
            return;
        }
    }
    error_set(error, "unknown option '--%s'", name);
}

// The long option that getopt_long has just stepped over and refused, if it was a known one.
static const struct option *refused_option(const char *argument, const struct option *options) {
    if (strncmp(argument, "--", 2) != 0)
        return NULL;
    for (; options->name; options++)
        if (options->val == optopt &&
            strncmp(options->name, argument + 2, strcspn(argument + 2, "=")) == 0)
            return options;
    return NULL;
}

int options_next(int argc, char **argv, const char *letters, const struct option *options,
                 struct error *error) {
    // The colon makes getopt_long silent, and tells a missing value from an unknown option.
    bool in_order = *letters == '+';
    AUTO_FREE char *quiet = xasprintf("%s:%s", in_order ? "+" : "", letters + in_order);
    int found = getopt_long(argc, argv, quiet, options, NULL);
    if (found != '?' && found != ':')
        return found;
    const char *argument = argv[optind - 1];
    const struct option *known = refused_option(argument, options);
    if (known)
        error_set(error, "--%s %s value", known->name, found == ':' ? "needs a" : "takes no");
    else if (found == ':')
        error_set(error, "-%c needs a value", optopt);
    else if (optopt)
        error_set(error, "unknown option '-%c'", optopt);
    else
        describe_unknown(argument, options, error);
    return OPTION_BAD;
}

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

void print_message(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        out_of_memory();
    AUTO_FREE char *safe = text_for_terminal(text);
    free(text);
    fprintf(stderr, "hotwick: %s\n", safe);
}

void print_error(const struct error *error) {
    print_message("%s", error->message);
}

void print_usage_error(const char *command, const struct error *error) {
    print_error(error);
    fprintf(stderr, "Try 'hotwick %s --help'.\n", command);
}
