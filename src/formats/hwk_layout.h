// What the .hwk writer and reader must agree on. docs/file-format.md explains it.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are stored as they lie");

#define HWK_MAGIC "\x89HWK\r\n\x1a\n"
#define HWK_MAX_TIME (INT64_C(1) << 60) // Also bounds each sum, so that no arithmetic overflows.
#define HWK_MAX_EPOCH (INT64_C(1) << 62)

enum {
    HWK_MAJOR = 1,
    HWK_MINOR = 0,
    HWK_MAGIC_SIZE = 8,
    HWK_MAX_BLOCK = 16 << 20, // Bytes, packed or not.
    HWK_MAX_EXPANSION = 64,   // Unpacked bytes for each packed one.
    HWK_MAX_WINDOW_LOG = 23,
    HWK_MAX_STRING = 65535,
    HWK_MAX_FRAMES = 1024, // In one location.
    HWK_MAX_ID = (1 << 28) - 1,
    HWK_THREAD_SLOTS = 1024,
    HWK_SAMPLE_KIND_BITS = 4,
};

struct hwk_file_header {
    char magic[HWK_MAGIC_SIZE];
    uint16_t major, minor;
};

struct hwk_block_header {
    uint32_t packed_size, size;
    uint32_t body_checksum;
    uint32_t header_checksum; // Tells a damaged size from a file that ends early.
};

enum hwk_record {
    HWK_START = 1,
    HWK_END = 2,
    HWK_MODULE = 3,
    HWK_PROCESS = 4,
    HWK_THREAD = 5,
    HWK_LOSS = 6,
    HWK_NOTE = 7,
    HWK_STACK_RESET = 8,
    HWK_NAME_RESET = 9,
    // Tables, which hold many rows, column by column.
    HWK_STRINGS = 10,
    HWK_FUNCTIONS = 11,
    HWK_LOCATIONS = 12,
    HWK_STACKS = 13,
    HWK_SAMPLES = 14,
};

enum { STRINGS_TEXT, STRINGS_COLUMNS };
enum {
    FUNCTIONS_NAME,
    FUNCTIONS_FILE,
    FUNCTIONS_LINE,
    FUNCTIONS_COLUMN,
    FUNCTIONS_MODULE,
    FUNCTIONS_KIND,
    FUNCTIONS_SCRIPT,
    FUNCTIONS_DEOPT_REASON,
    FUNCTIONS_COLUMNS,
};
enum {
    LOCATIONS_ID,
    LOCATIONS_MODULE,
    LOCATIONS_FRAME_COUNT,
    LOCATIONS_FRAME_FUNCTION,
    LOCATIONS_FRAME_FILE,
    LOCATIONS_FRAME_LINE,
    LOCATIONS_ADDRESS,
    LOCATIONS_COLUMNS,
};
enum { STACKS_CALLER, STACKS_LOCATION, STACKS_COLUMNS };
enum { SAMPLES_THREAD, SAMPLES_WEIGHT, SAMPLES_TIME, SAMPLES_STACK, SAMPLES_COLUMNS };
enum { HWK_MAX_COLUMNS = FUNCTIONS_COLUMNS };

// The earlier values that later ones are coded against. Both sides keep it alike.
struct hwk_history {
    uint32_t top_string, top_function, top_location, top_stack; // The highest referred to.
    uint32_t location;
    uint64_t address;
    struct hwk_thread_history {
        uint64_t time_ns, weight_ns;
    } threads[HWK_THREAD_SLOTS];
};

// Each checksum is seeded with the one before, so a missing or repeated block is noticed.
static inline uint32_t hwk_checksum(const void *bytes, size_t size, uint32_t seed) {
    return XXH32(bytes, size, seed);
}

static inline uint32_t hwk_header_checksum(const struct hwk_block_header *header, uint32_t seed) {
    return hwk_checksum(header, offsetof(struct hwk_block_header, header_checksum), seed);
}

// Maps two's complement 0, -1, 1, -2 ... to 0, 1, 2, 3 ..., and back.
static inline uint64_t hwk_zigzag(uint64_t value) {
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t hwk_unzigzag(uint64_t code) {
    return code >> 1 ^ -(code & 1);
}
