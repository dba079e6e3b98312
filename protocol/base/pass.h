/* One pass over a structure's members, which writes them as a record, reads them from one, or frees them. A structure
 * therefore lists its members once, in a function pass_NAME() that calls these.
 *
 * Writing changes nothing, so const may be cast away for it. Reading fills a zeroed structure, which needs freeing even
 * if the record has failed. */
#pragma once

#include "protocol/base/record.h"

struct pass {
    struct buffer *out;
    struct record *in;
};

#define PASS_WRITE(buffer) ((struct pass){.out = (buffer)})
#define PASS_READ(record) ((struct pass){.in = (record)})
#define PASS_FREE ((struct pass){0})

/* For an integer or an enum of any type. Reading one that is out of range fails the record. */
#define PASS_RANGE(pass, value, min, max) \
    do { \
        if ((pass).out) \
            record_put_int((pass).out, (int64_t) * (value)); \
        else if ((pass).in) \
            *(value) = (__typeof__(*(value)))record_get_range((pass).in, min, max); \
    } while (0)

#define PASS_INT(pass, value) PASS_RANGE(pass, value, INT64_MIN, INT64_MAX)
#define PASS_COUNT(pass, value) PASS_RANGE(pass, value, 0, INT64_MAX)
#define PASS_BOOL(pass, value) PASS_RANGE(pass, value, false, true)

void pass_string(struct pass pass, char **value);
void pass_strv(struct pass pass, struct strv *value);
void pass_bytes(struct pass pass, struct buffer *value);

/* `items` is the address of the pointer to at most `limit` elements. */
#define PASS_ARRAY(pass, items, count, limit, pass_item) \
    pass_array(pass, (void **)(items), sizeof(**(items)), count, limit, pass_item)
void pass_array(struct pass pass, void **items, size_t size, size_t *count, int64_t limit,
                void (*pass_item)(struct pass pass, void *item));
