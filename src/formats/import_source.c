#include "formats/import_source.h"

#include <errno.h>
#include <string.h>

static size_t read_stream(struct import_source *source, void *destination, size_t size) {
    if (source->read_errno || feof(source->stream))
        return 0;
    size_t got = fread(destination, 1, size, source->stream);
    if (ferror(source->stream))
        source->read_errno = errno;
    return got;
}

void import_source_init(struct import_source *source, FILE *stream, const char *name) {
    *source = (struct import_source){.stream = stream, .name = name};
    source->head_size = read_stream(source, source->head, sizeof source->head);
}

size_t import_source_read(struct import_source *source, void *destination, size_t size) {
    size_t got = 0;
    if (size && source->offset < source->head_size) {
        size_t left = source->head_size - source->offset;
        got = size < left ? size : left;
        memcpy(destination, source->head + source->offset, got);
    }
    if (got < size)
        got += read_stream(source, (char *)destination + got, size - got);
    source->offset += got;
    return got;
}

bool import_source_check(const struct import_source *source, struct error *error) {
    return !source->read_errno ||
           error_set(error, "cannot read %s: %s", source->name, strerror(source->read_errno));
}
