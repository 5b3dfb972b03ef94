#include "formats/import.h"

#include <string.h>
#include <unistd.h>

#include "formats/folded_read.h"
#include "formats/hwk_layout.h"
#include "formats/hwk_read.h"
#include "formats/import_json.h"
#include "formats/pprof_read.h"

static const struct importer {
    bool (*recognise)(const uint8_t *head, size_t size);
    bool (*read)(struct import_source *source, struct sink *sink, struct error *error);
} importers[] = {
    {hwk_recognise, hwk_read},
    {json_recognise, json_import},
    {pprof_recognise, pprof_read},
    {folded_recognise, folded_read},
};

// Files that people are likely to try, by their first bytes.
static const struct {
    const char *magic, *description;
} foreign_files[] = {
    {"PERFILE2", "a perf.data file, which `perf report` reads; record with `hotwick record`"},
    {"\177ELF", "a program or library; to profile a program, run `hotwick record -- PROGRAM`"},
    {"#!", "a script; to profile it, run `hotwick record -- SCRIPT`"},
    {"\x1f\x8b", "more gzip data; unpack it first if it holds a profile"},
    {"\x28\xb5\x2f\xfd", "zstd data; unpack it first if it holds a profile"},
    {"\3757zXZ", "xz data; unpack it first if it holds a profile"},
    {"BZh", "bzip2 data; unpack it first if it holds a profile"},
    {"PK\3\4", "a zip archive; unpack it first if it holds a profile"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the file with `git lfs pull`"},
    {"{", "damaged JSON: a key in double quotes must follow the first brace"},
    {"[", "text, or a JSON array of something other than trace events"},
    {"<", "markup, such as a flame graph or a web page; open it in a browser"},
};

// A change of encoding or line ends spoils the magic number, but leaves its letters near the front.
static bool is_mangled_recording(const uint8_t *head, size_t size) {
    size = size < 24 ? size : 24;
    return (memmem(head, size, "HWK", 3) || memmem(head, size, "H\0W\0K", 5)) &&
           memchr(head, 0x1a, size);
}

static bool is_text(const uint8_t *head, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (head[i] < '\t')
            return false;
    return true;
}

static const char *describe_foreign(const uint8_t *head, size_t size) {
    for (size_t i = 0; i < COUNT_OF(foreign_files); i++) {
        size_t length = strlen(foreign_files[i].magic);
        if (size >= length && memcmp(head, foreign_files[i].magic, length) == 0)
            return foreign_files[i].description;
    }
    if (memmem(head, size, HWK_MAGIC, HWK_MAGIC_SIZE))
        return "a recording with other data before it, such as a program's output";
    if (is_mangled_recording(head, size))
        return "a recording that was changed as if it were text; copy it again in binary mode";
    return is_text(head, size) ? "text" : "binary data of an unknown kind";
}

static bool read_source(struct import_source *source, struct sink *sink, struct error *error) {
    if (!import_source_check(source, error))
        return false;
    if (!source->head_size)
        return error_set(error, "%s is empty", source->name);
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        if (importers[i].recognise(source->head, source->head_size))
            return importers[i].read(source, sink, error);
    return error_set(error, "%s is not a profile that Hotwick reads: %s looks like %s",
                     source->name, source->unpacked ? "unpacked, it" : "it",
                     describe_foreign(source->head, source->head_size));
}

bool import_stream(FILE *stream, const char *name, struct sink *sink, struct error *error) {
    struct import_source source;
    import_source_init(&source, stream, name);
    bool imported = read_source(&source, sink, error);
    import_source_deinit(&source);
    return imported;
}

bool import_file(const char *path, struct sink *sink, struct error *error) {
    if (strcmp(path, "-") == 0) {
        if (isatty(STDIN_FILENO))
            return error_set(error, "standard input is a terminal; name a file or pipe one in");
        return import_stream(stdin, "standard input", sink, error);
    }
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return error_set_errno(error, "cannot open %s", path);
    bool imported = import_stream(stream, path, sink, error);
    fclose(stream);
    return imported;
}
