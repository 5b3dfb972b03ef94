#include "fuzz.h"

#include <stdio.h>

void fuzz_require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        abort();
    }
}

void fuzz_append(struct buffer *buffer, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        array_push(buffer, ((const uint8_t *)bytes)[i]);
}

void fuzz_append_file(struct buffer *buffer, const char *path) {
    FILE *file = fopen(path, "rb");
    fuzz_require(file, path);
    for (int byte; (byte = getc(file)) != EOF;)
        array_push(buffer, (uint8_t)byte);
    fclose(file);
}

// Writes it to `path` too, unless that is null.
static void check_seed(const char *path) {
    struct buffer seed = {0};
    fuzz_make_seed(&seed);
    fuzz_require(fuzz_run((const uint8_t *)seed.items, seed.count), "the seed gets deep");
    if (path) {
        FILE *file = fopen(path, "wb");
        fuzz_require(file && fwrite(seed.items, seed.count, 1, file) && !fclose(file), path);
    }
    array_deinit(&seed);
}

#ifdef WITH_LIBFUZZER
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the signature.
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    check_seed(getenv("HOTWICK_FUZZ_SEED"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_run(data, size);
    return 0;
}
#else
int main(void) {
    check_seed(NULL);
    return 0;
}
#endif
