/* The binary encoding between sandboxd's own processes: fields in a fixed order, integers in eight little-endian
 * bytes, strings behind their length. A reader remembers its first failure and from then on returns empty values,
 * so a decoder reads every field and checks once, with record_end(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/strv.h"

void record_put_int(struct buffer *out, int64_t value);
void record_put_bytes(struct buffer *out, const void *data, size_t size);
/* NULL is a value. */
void record_put_string(struct buffer *out, const char *text);
void record_put_strv(struct buffer *out, const struct strv *strv);
void record_put_error(struct buffer *out, const struct error *err);

struct record {
    const char *data;
    size_t size; /* what is left to read */
    bool failed;
};

int64_t record_get_int(struct record *record);
/* A value outside [min, max] fails the record and reads as `min`. */
int64_t record_get_range(struct record *record, int64_t min, int64_t max);
/* Points into the record. */
const char *record_get_bytes(struct record *record, size_t *ret_size);
/* A new string, or NULL. One that holds a NUL fails the record. */
char *record_get_string(struct record *record);
void record_get_strv(struct record *record, struct strv *out);
void record_get_error(struct record *record, struct error *out);
/* -EBADMSG unless every read succeeded and nothing is left. */
int record_end(const struct record *record);
