#include "protocol/base/record.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "protocol/base/alloc.h"

#define NULL_STRING (-1)

void record_put_int(struct buffer *out, int64_t value)
{
    uint64_t encoded = htole64((uint64_t)value);
    buffer_append(out, &encoded, sizeof(encoded));
}

void record_put_bytes(struct buffer *out, const void *data, size_t size)
{
    record_put_int(out, (int64_t)size);
    buffer_append(out, data, size);
}

void record_put_string(struct buffer *out, const char *text)
{
    if (text)
        record_put_bytes(out, text, strlen(text));
    else
        record_put_int(out, NULL_STRING);
}

void record_put_strv(struct buffer *out, const struct strv *strv)
{
    record_put_int(out, (int64_t)strv->count);
    for (size_t i = 0; i < strv->count; i++)
        record_put_string(out, strv->items[i]);
}

void record_put_error(struct buffer *out, const struct error *err)
{
    record_put_int(out, error_negative(err->code));
    record_put_int(out, err->kind);
    record_put_string(out, err->message);
    record_put_string(out, err->hint);
}

static const char *advance(struct record *record, uint64_t size)
{
    if (record->failed || size > record->size) {
        record->failed = true;
        return NULL;
    }
    const char *start = record->data;
    record->data += size;
    record->size -= size;
    return start;
}

int64_t record_get_int(struct record *record)
{
    uint64_t encoded = 0;
    const char *start = advance(record, sizeof(encoded));
    if (start)
        memcpy(&encoded, start, sizeof(encoded));
    return (int64_t)le64toh(encoded);
}

int64_t record_get_range(struct record *record, int64_t min, int64_t max)
{
    int64_t value = record_get_int(record);
    record->failed |= value < min || value > max;
    return record->failed ? min : value;
}

const char *record_get_bytes(struct record *record, size_t *ret_size)
{
    uint64_t size = (uint64_t)record_get_int(record);
    const char *start = advance(record, size);
    *ret_size = start ? size : 0;
    return start ? start : "";
}

char *record_get_string(struct record *record)
{
    int64_t size = record_get_int(record);
    const char *start = size == NULL_STRING ? NULL : advance(record, (uint64_t)size);
    if (!start)
        return NULL;
    if (memchr(start, '\0', (size_t)size)) {
        record->failed = true;
        return NULL;
    }
    return xmemdup(start, (size_t)size);
}

void record_get_strv(struct record *record, struct strv *out)
{
    for (int64_t left = record_get_range(record, 0, INT64_MAX); left > 0 && !record->failed; left--) {
        char *text = record_get_string(record);
        if (text)
            strv_take(out, text);
        else
            record->failed = true;
    }
}

void record_get_error(struct record *record, struct error *out)
{
    out->code = (int)record_get_range(record, -4095, -1);
    out->kind = (enum error_kind)record_get_range(record, 0, ERROR_KIND_COUNT - 1);
    cleanup_free char *message = record_get_string(record);
    cleanup_free char *hint = record_get_string(record);
    snprintf(out->message, sizeof(out->message), "%s", message ? message : "");
    snprintf(out->hint, sizeof(out->hint), "%s", hint ? hint : "");
}

int record_end(const struct record *record)
{
    return record->failed || record->size > 0 ? -EBADMSG : 0;
}
