// Streams one compact JSON value, nested to any depth, as valid UTF-8.
//
// Each value takes its key, which is null inside an array and at the top. Write errors are left on
// the stream, for its owner to find with ferror.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json_writer {
    FILE *stream;
    struct yajl_gen_t *generator;
    bool after_value;
};

void json_writer_init(struct json_writer *json, FILE *stream);

// Ends the line. The stream stays open.
void json_writer_deinit(struct json_writer *json);

void json_begin_object(struct json_writer *json, const char *key);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key);
void json_end_array(struct json_writer *json);

// Bad bytes become U+FFFD.
void json_string(struct json_writer *json, const char *key, const char *value);
void json_integer(struct json_writer *json, const char *key, int64_t value);
// Keeps 15 significant digits. Infinities and NaN become null.
void json_double(struct json_writer *json, const char *key, double value);
void json_bool(struct json_writer *json, const char *key, bool value);
void json_null(struct json_writer *json, const char *key);
