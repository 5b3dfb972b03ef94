#include "formats/hwk_write.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>
#include <zstd.h>

#include "formats/hwk_encode.h"
#include "formats/hwk_layout.h"

enum {
    BLOCK_TARGET = 64 << 10, // Unpacked bytes that end a block without waiting for a flush.
    COMPRESSION_LEVEL = 5,
    WINDOW_LOG = 17, // With the tables below, the compressor takes under 1 MiB.
    TABLE_LOG = 14,
};

struct hwk_writer {
    struct sink sink;
    int descriptor;
    char *name;
    struct hwk_encoder *encoder;
    ZSTD_CCtx *compressor;
    struct buffer output;
    uint32_t checksum;
    uint64_t size;
    bool failed;
    struct error error;
};

static bool write_output(struct hwk_writer *writer) {
    for (size_t done = 0; done < writer->output.count;) {
        ssize_t written =
            write(writer->descriptor, writer->output.items + done, writer->output.count - done);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return error_set_errno(&writer->error, "cannot write %s", writer->name);
        done += (size_t)written;
        writer->size += (size_t)written;
    }
    writer->output.count = 0;
    return true;
}

// A file size limit or a closed pipe must be an error, not our death. Ignoring their signals would
// pass that setting on to the profiled program, so we hold them back and discard them.
static bool write_output_without_signals(struct hwk_writer *writer) {
    sigset_t fatal, previous;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGXFSZ);
    sigaddset(&fatal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &fatal, &previous);
    bool written = write_output(writer);
    if (!written)
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return written;
}

static bool compress_to_output(struct hwk_writer *writer, const struct buffer *records) {
    struct buffer *output = &writer->output;
    ZSTD_inBuffer from = {records->items, records->count, 0};
    for (size_t left = 1; left;) {
        array_reserve(output, output->count + ZSTD_compressBound(records->count));
        ZSTD_outBuffer to = {output->items, output->capacity, output->count};
        left = ZSTD_compressStream2(writer->compressor, &to, &from, ZSTD_e_flush);
        if (ZSTD_isError(left))
            return error_set(&writer->error, "cannot compress %s: %s", writer->name,
                             ZSTD_getErrorName(left));
        output->count = to.pos;
    }
    return true;
}

static bool write_block(struct hwk_writer *writer) {
    struct buffer records = hwk_encoder_drain(writer->encoder);
    if (!records.count)
        return true;
    if (records.count > HWK_MAX_BLOCK - HWK_MAX_BLOCK / 64)
        return error_set(&writer->error, "cannot write %s: one address has over 15 MiB of names",
                         writer->name);
    struct buffer *output = &writer->output;
    struct hwk_block_header header = {.size = (uint32_t)records.count};
    size_t body = output->count + sizeof header;
    array_extend(output, body);
    if (!compress_to_output(writer, &records))
        return false;
    // Readers refuse what unpacks like a bomb. Three zero bytes are an empty zstd block.
    while ((output->count - body) * HWK_MAX_EXPANSION < records.count)
        buffer_add(output, "\0\0\0", 3);

    header.packed_size = (uint32_t)(output->count - body);
    header.body_checksum = hwk_checksum(output->items + body, header.packed_size, writer->checksum);
    header.header_checksum = hwk_header_checksum(&header, writer->checksum);
    writer->checksum = header.header_checksum;
    memcpy(output->items + body - sizeof header, &header, sizeof header);
    return write_output_without_signals(writer);
}

static void take(struct sink *sink, const struct event *event) {
    struct hwk_writer *writer = container_of(sink, struct hwk_writer, sink);
    if (writer->failed)
        return;
    hwk_encoder_add(writer->encoder, event);
    // The start goes out at once, so that a full disk shows before the program runs.
    if (event->type == EVENT_START || event->type == EVENT_FLUSH || event->type == EVENT_END ||
        hwk_encoder_pending(writer->encoder) >= BLOCK_TARGET)
        writer->failed = !write_block(writer);
}

struct hwk_writer *hwk_writer_create(int descriptor, const char *name) {
    struct hwk_writer *writer = xcalloc(1, sizeof *writer);
    writer->sink.take = take;
    writer->descriptor = descriptor;
    writer->name = xstrdup(name);
    writer->encoder = hwk_encoder_create();
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor)
        out_of_memory();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_windowLog, WINDOW_LOG);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_hashLog, TABLE_LOG);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_chainLog, TABLE_LOG);

    struct hwk_file_header header = {.major = HWK_MAJOR, .minor = HWK_MINOR};
    memcpy(header.magic, HWK_MAGIC, sizeof header.magic);
    buffer_add(&writer->output, &header, sizeof header);
    return writer;
}

void hwk_writer_destroy(struct hwk_writer *writer) {
    if (!writer)
        return;
    hwk_encoder_destroy(writer->encoder);
    ZSTD_freeCCtx(writer->compressor);
    array_deinit(&writer->output);
    free(writer->name);
    free(writer);
}

struct sink *hwk_writer_sink(struct hwk_writer *writer) {
    return &writer->sink;
}

bool hwk_writer_check(const struct hwk_writer *writer, struct error *error) {
    if (writer->failed)
        *error = writer->error;
    return !writer->failed;
}

uint64_t hwk_writer_size(const struct hwk_writer *writer) {
    return writer->size;
}
