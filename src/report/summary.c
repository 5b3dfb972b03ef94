#include "report/summary.h"

#include "base/text.h"
#include "report/overview.h"

enum { TOP_FUNCTIONS = 10 };

// The profile gets everything but the samples, which are only summed.
struct summary {
    struct sink sink;
    struct profile *profile;
    struct digest digest;
};

static void settle_stacks(struct summary *summary) {
    digest_sum_functions(&summary->digest);
    summary->digest.stacks.count = 0;
}

static void take(struct sink *sink, const struct event *event) {
    struct summary *summary = container_of(sink, struct summary, sink);
    struct profile *profile = summary->profile;
    if (event->type == EVENT_SAMPLE) {
        struct sample sample = profile_pass_sample(profile, event->sample);
        digest_add_sample(&summary->digest, &sample);
        return;
    }
    profile->sink.take(&profile->sink, event);
    if (event->type == EVENT_STACK_RESET) {
        settle_stacks(summary);
        profile_forget_stacks(profile);
    }
}

struct summary *summary_create(void) {
    struct summary *summary = xcalloc(1, sizeof *summary);
    summary->sink.take = take;
    summary->profile = profile_create();
    summary->digest.profile = summary->profile;
    return summary;
}

void summary_destroy(struct summary *summary) {
    if (!summary)
        return;
    digest_deinit(&summary->digest);
    profile_destroy(summary->profile);
    free(summary);
}

struct sink *summary_sink(struct summary *summary) {
    return &summary->sink;
}

static void print_next_steps(const struct page *page, const struct digest *digest, const char *path,
                             uint64_t size) {
    AUTO_FREE char *operand = xasprintf("%s%s", *path == '-' ? "./" : "", path);
    AUTO_FREE char *word = shell_quote(operand);
    bool worth_reading = digest->samples || digest->all.wait_ns;
    fprintf(page->stream, "\nWrote %s (%s).%s\n", word, format_size(size).text,
            worth_reading ? " Next:" : "");
    if (!worth_reading)
        return;
    const char *metric = digest->all.wait_ns ? " --metric wall" : "";
    fprintf(page->stream, "  hotwick report %s --top-down%s\n", word, metric);
    fprintf(page->stream, "  hotwick export %s -o flame.svg%s\n", word, metric);
}

static void print_all(const struct page *page, const struct digest *digest, const char *path,
                      uint64_t size) {
    fputc('\n', page->stream);
    print_header(page, digest);
    if (digest->samples || digest->all.wait_ns) {
        struct labels labels;
        labels_init(&labels, digest->profile);
        print_top_functions(page, digest, &labels, MEASURE_CPU, RANK_BY_SELF, TOP_FUNCTIONS);
        labels_deinit(&labels);
    }
    print_caveats(page, digest);
    if (path)
        print_next_steps(page, digest, path, size);
}

void summary_print(struct summary *summary, const char *path, uint64_t size, FILE *stream) {
    settle_stacks(summary);
    struct page page = page_for(stream);
    page.clips = true;
    // Standard error has no buffer, and the program's children may still be writing to it.
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    page.stream = open_memstream(&text, &length);
    if (!page.stream)
        out_of_memory();
    print_all(&page, &summary->digest, path, size);
    if (fclose(page.stream))
        out_of_memory();
    fwrite(text, 1, length, stream);
}
