// A flame graph in one SVG file. It is complete as a picture; flame_graph.js makes it interactive.
//
// Each box is a nested <svg>, which clips its own label, so no text needs measuring.
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "formats/export.h"
#include "formats/flame_layout.h"

// Made by the build from the files of these names.
extern const char flame_graph_css[], flame_graph_js[];

enum {
    PAGE_WIDTH = 1200,
    MARGIN = 12,
    ROW_HEIGHT = 18,
    LINE_HEIGHT = 18,
    STATUS_HEIGHT = 48,
    MIN_LABEL_WIDTH = 24,
    TITLE_COLUMNS = 80,
    LINE_COLUMNS = 150,
    NAME_COLUMNS = 600,
    MAX_WARNINGS = 8,
    SHADES = 8, // The classes s0 to s7.
};

struct page {
    FILE *stream;
    const struct export_job *job;
    const struct profile *profile;
    struct flame_layout layout;
    ARRAY(char *) warning_lines; // Safe text.
};

// The text must be safe: text_for_terminal removes all else that XML forbids.
static void write_escaped(FILE *stream, const char *text) {
    for (; *text; text++) {
        bool noncharacter =
            strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0;
        if (noncharacter) {
            fputs("&#xfffd;", stream);
            text += 2;
        } else if (strchr("&<>", *text)) {
            fprintf(stream, "&#%d;", *text);
        } else {
            fputc_unlocked(*text, stream);
        }
    }
}

static void write_text(FILE *stream, const char *text, size_t columns) {
    AUTO_FREE char *safe = text_fit(text, columns);
    write_escaped(stream, safe);
}

// Wraps at spaces. Counting bytes for columns errs on the short side.
static void add_warning(struct page *page, const char *text) {
    AUTO_FREE char *safe = text_fit(text, 4 * LINE_COLUMNS);
    for (const char *at = safe; *at;) {
        size_t length = strlen(at);
        if (length > LINE_COLUMNS) {
            const char *space = memrchr(at, ' ', LINE_COLUMNS);
            length = space ? (size_t)(space - at) : strcspn(at, " ");
        }
        array_push(&page->warning_lines,
                   xasprintf("%s%.*s", at == safe ? "Warning: " : "", (int)length, at));
        at += length + (at[length] == ' ');
    }
}

static void add_warnings(struct page *page) {
    warning_list warnings = export_warnings(page->profile);
    // The latest are about the file itself, and must not be crowded out.
    size_t hidden = warnings.count > MAX_WARNINGS ? warnings.count - MAX_WARNINGS : 0;
    for (size_t i = 0; i < warnings.count; i++)
        if (i < MAX_WARNINGS / 2 || i >= MAX_WARNINGS / 2 + hidden)
            add_warning(page, warnings.items[i]);
    if (hidden)
        array_push(&page->warning_lines, xasprintf("`hotwick report` lists %zu more.", hidden));
    warning_list_deinit(&warnings);
}

static void write_summary(const struct page *page, int y) {
    const struct selection *selection = page->job->selection;
    uint64_t samples = 0;
    array_each (&page->profile->samples, sample)
        samples += sample->kind != SAMPLE_UNSEEN && selection_has(selection, sample);
    struct time_range window = export_window(selection);
    const char *engine = page->profile->start.engine, *filters = page->job->filters;
    AUTO_FREE char *summary =
        xasprintf("%s of %s time in %s · %s sample%s%s%s%s%s%s",
                  format_duration(page->layout.boxes.items[0].total_ns).text,
                  selection->metric == METRIC_WALL ? "running and waiting" : "CPU",
                  format_duration(window.to_ns - window.from_ns).text, format_count(samples).text,
                  plural(samples), *engine ? " · " : "", engine, *engine ? " engine" : "",
                  *filters ? " · " : "", filters);
    fprintf(page->stream, "<text id=\"summary\" x=\"%d\" y=\"%d\">", MARGIN, y);
    write_text(page->stream, summary, LINE_COLUMNS);
    fputs("</text>\n", page->stream);
}

static void write_legend(const struct page *page, int y) {
    static const struct {
        const char *style, *meaning;
        int x;
    } keys[] = {{"named", "function", 0},
                {"inlined", "inlined", 84},
                {"unnamed", "no symbol", 158},
                {"marker", "not a function", 254}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        fprintf(page->stream,
                "<g class=\"key %s s3\"><rect x=\"%d\" y=\"%d\" width=\"11\" height=\"11\"/>"
                "<text x=\"%d\" y=\"%d\">%s</text></g>\n",
                keys[i].style, MARGIN + keys[i].x, y - 10, MARGIN + keys[i].x + 16, y,
                keys[i].meaning);
    fprintf(page->stream,
            "<text class=\"hint\" x=\"%d\" y=\"%d\">Width is time; callees hang below.",
            MARGIN + 390, y);
    if (page->layout.omitted_ns) {
        AUTO_FREE char *hint = xasprintf(" Calls of %s or less are not drawn.",
                                         format_duration(page->layout.omitted_ns).text);
        write_escaped(page->stream, hint);
    }
    if (page->layout.elided)
        fprintf(page->stream, " Past depth %d, only leaves are.", FLAME_MAX_DEPTH);
    fputs("</text>\n", page->stream);
}

static const char *box_style(const struct function *function, const struct flame_box *box) {
    if (function->kind == FUNCTION_MARKER)
        return "marker";
    if (function->kind == FUNCTION_UNNAMED)
        return "unnamed";
    return box->inlined ? "inlined" : "named";
}

// The tooltip: a line for the name, and one for all else.
static void write_details(const struct page *page, const struct function *function,
                          const struct flame_box *box) {
    FILE *stream = page->stream;
    int64_t whole_ns = page->layout.boxes.items[0].total_ns;
    fputs("<title>", stream);
    write_text(stream, function->name, NAME_COLUMNS);
    AUTO_FREE char *times =
        xasprintf("\ntotal %s (%s) · self %s (%s)%s", format_duration(box->total_ns).text,
                  format_share(box->total_ns, whole_ns).text, format_duration(box->self_ns).text,
                  format_share(box->self_ns, whole_ns).text, box->inlined ? " · inlined" : "");
    write_escaped(stream, times);
    if (function->module) {
        fputs(" · ", stream);
        write_text(stream, path_basename(page->profile->modules.items[function->module].path),
                   TITLE_COLUMNS);
    }
    if (*function->file) {
        fputs(" · ", stream);
        write_text(stream, function->file, TITLE_COLUMNS);
        if (function->line)
            fprintf(stream, ":%" PRIu32, function->line);
    }
    fputs("</title>", stream);
}

static void write_box(const struct page *page, const struct flame_box *box) {
    struct function function = {.name = "[deeper frames]", .file = "", .kind = FUNCTION_MARKER};
    if (box->function != FLAME_ELIDED)
        function = page->profile->functions.items[box->function];
    int64_t whole_ns = page->layout.boxes.items[0].total_ns;
    if (!box->depth)
        function.name = whole_ns ? "all" : "no samples";
    double left = whole_ns ? (double)box->start_ns / (double)whole_ns : 0;
    double width = whole_ns ? (double)box->total_ns / (double)whole_ns : 1;
    fprintf(page->stream,
            "<svg class=\"%s s%u%s\" x=\"%.4f%%\" y=\"%" PRIu32 "\" width=\"%.4f%%\" height=\"%d\" "
            "data-ns=\"%" PRId64 " %" PRId64 "\">",
            box_style(&function, box), XXH32(function.name, strlen(function.name), 0) % SHADES,
            width * PAGE_WIDTH < MIN_LABEL_WIDTH ? " narrow" : "", 100 * left,
            box->depth * ROW_HEIGHT, 100 * width, ROW_HEIGHT, box->start_ns, box->total_ns);
    write_details(page, &function, box);
    fputs("<rect width=\"100%\" height=\"100%\"/><text x=\"4\" y=\"13\">", page->stream);
    write_text(page->stream, function.name, NAME_COLUMNS);
    fputs("</text></svg>\n", page->stream);
}

static void write_page(const struct page *page) {
    FILE *stream = page->stream;
    const char *command = page->profile->start.command;
    const char *title = *command ? command : "Flame graph";
    int summary_y = 48;
    int legend_y = summary_y + LINE_HEIGHT * (int)(page->warning_lines.count + 1) + 4;
    int graph_y = legend_y + MARGIN;
    int graph_height = (int)(page->layout.depth + 1) * ROW_HEIGHT;
    int height = graph_y + graph_height + MARGIN + STATUS_HEIGHT;

    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\">\n<title>",
            PAGE_WIDTH, height, PAGE_WIDTH, height);
    write_text(stream, title, TITLE_COLUMNS);
    fprintf(stream,
            "</title>\n<style><![CDATA[\n%s]]></style>\n"
            "<rect id=\"paper\" width=\"100%%\" height=\"100%%\"/>\n"
            "<text id=\"heading\" x=\"%d\" y=\"26\">",
            flame_graph_css, MARGIN);
    write_text(stream, title, TITLE_COLUMNS);
    fputs("</text>\n", stream);
    write_summary(page, summary_y);
    for (size_t i = 0; i < page->warning_lines.count; i++) {
        fprintf(stream, "<text class=\"warning\" x=\"%d\" y=\"%d\">", MARGIN,
                summary_y + LINE_HEIGHT * (int)(i + 1));
        write_escaped(stream, page->warning_lines.items[i]);
        fputs("</text>\n", stream);
    }
    write_legend(page, legend_y);

    fprintf(stream, "<svg id=\"boxes\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"%s>\n", MARGIN,
            graph_y, PAGE_WIDTH - 2 * MARGIN, graph_height,
            page->layout.omitted_ns || page->layout.elided ? " data-partial=\"\"" : "");
    array_each (&page->layout.boxes, box)
        write_box(page, box);
    fprintf(stream, "</svg>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_graph_js);
}

bool svg_write(struct export_job *job, struct error *error) {
    (void)error;
    struct page page = {.stream = job->stream, .job = job, .profile = job->selection->profile};
    struct call_tree tree;
    call_tree_init(&tree, job->selection);
    flame_layout_init(&page.layout, &tree);
    call_tree_deinit(&tree);
    add_warnings(&page);
    write_page(&page);

    array_each (&page.warning_lines, line)
        free(*line);
    array_deinit(&page.warning_lines);
    flame_layout_deinit(&page.layout);
    return true;
}
