/* Text fields that may hold any bytes. */
#include "client/lib/sbx.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/json.h"

void sbx_set_bytes(struct json_object *params, const char *key, const void *data, size_t size)
{
    if (utf8_is_valid(data, size)) {
        json_set_bytes(params, key, data, size);
        return;
    }
    /* Unlike a reply, a request needs no readable copy beside the exact one. */
    cleanup_free char *exact_key = xasprintf("%s_base64", key);
    cleanup_buffer struct buffer encoded = {0};
    base64_encode(&encoded, data, size);
    json_set_bytes(params, exact_key, encoded.data, encoded.size);
}

char *sbx_get_bytes(struct json_object *object, const char *key, size_t *ret_size)
{
    cleanup_buffer struct buffer bytes = {0};
    if (!json_get_bytes(object, key, &bytes))
        return NULL;
    if (ret_size)
        *ret_size = bytes.size;
    return buffer_take(&bytes);
}
