#include "protocol/base/pass.h"

#include "protocol/base/alloc.h"

void pass_string(struct pass pass, char **value)
{
    if (pass.out)
        record_put_string(pass.out, *value);
    else if (pass.in)
        *value = record_get_string(pass.in);
    else
        free(TAKE_PTR(*value));
}

void pass_strv(struct pass pass, struct strv *value)
{
    if (pass.out)
        record_put_strv(pass.out, value);
    else if (pass.in)
        record_get_strv(pass.in, value);
    else
        strv_free(value);
}

void pass_bytes(struct pass pass, struct buffer *value)
{
    if (pass.out) {
        record_put_bytes(pass.out, buffer_string(value), value->size);
    } else if (pass.in) {
        size_t size = 0;
        const char *data = record_get_bytes(pass.in, &size);
        buffer_append(value, data, size);
    } else {
        buffer_free(value);
    }
}

void pass_array(struct pass pass, void **items, size_t size, size_t *count, int64_t limit,
                void (*pass_item)(struct pass pass, void *item))
{
    PASS_RANGE(pass, count, 0, limit);
    if (pass.in)
        *items = xcalloc(*count, size);
    for (size_t i = 0; i < *count; i++)
        pass_item(pass, (char *)*items + i * size);
    if (!pass.in && !pass.out) {
        free(TAKE_PTR(*items));
        *count = 0;
    }
}
